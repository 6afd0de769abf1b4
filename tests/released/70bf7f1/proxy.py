"""A stdio proxy that outlives its server, unless its last argument is `fixed`."""

import asyncio
import sys


async def forward(server):
    reader = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    while chunk := await reader.read(65536):
        server.stdin.write(chunk)
    server.stdin.close()


async def main():
    pipe = asyncio.subprocess.PIPE
    server = await asyncio.create_subprocess_shell(sys.argv[1], stdin=pipe, stdout=pipe)
    forwarding = asyncio.create_task(forward(server))
    while chunk := await server.stdout.read(65536):
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
    await server.wait()
    if "fixed" not in sys.argv:
        await forwarding


asyncio.run(main())
