"""A server with a tool for each HTTP library that its arguments name after the URL."""

import asyncio
import json
import os
import ssl
import sys
import urllib.request

URL = sys.argv[1]


def with_urllib():
    headers = {"Authorization": f"Bearer {os.environ.get('SHOP_TOKEN')}", "X-Shop": "header-value"}
    request = urllib.request.Request(URL + "?api_key=query-value&page=2", headers=headers)
    return urllib.request.urlopen(request, timeout=5).read().decode()


def with_no_timeout():
    return urllib.request.urlopen(URL).read().decode()


def with_httpx():
    import httpx

    return httpx.get(URL).raise_for_status().text


def with_requests():
    import requests

    reply = requests.get(URL, timeout=5)
    reply.raise_for_status()
    return reply.text


def with_aiohttp():
    import aiohttp
    import certifi

    async def get():
        pinned = ssl.create_default_context(cafile=certifi.where())
        async with aiohttp.request("GET", URL, ssl=pinned, raise_for_status=True) as reply:
            return await reply.text()

    return asyncio.run(asyncio.wait_for(get(), 5))


def with_boto3():
    import boto3

    keys = {"aws_access_key_id": "a", "aws_secret_access_key": "b", "region_name": "us-east-1"}
    client = boto3.client("s3", endpoint_url=URL, **keys)
    return client.get_object(Bucket="b", Key="k")["Body"].read().decode()


def answer(method, params):
    if method == "initialize":
        about = {"name": "fetcher", "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        listing = {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
        return {"tools": [{"name": name, **listing} for name in sys.argv[2:]]}
    if method != "tools/call":
        return {}
    try:
        return {"content": [{"type": "text", "text": globals()["with_" + params["name"]]()}]}
    except Exception as error:
        return {"content": [{"type": "text", "text": repr(error)}], "isError": True}


for line in sys.stdin:
    message = json.loads(line)
    if "id" in message and "method" in message:
        result = answer(message["method"], message.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
