"""The tool pings the client, and samples if the client can."""

from kit.stdio import serve


async def summarize(call):
    await call.ask("ping", {})
    if "sampling" in call.session.capabilities:
        prompt = {"role": "user", "content": {"type": "text", "text": call.text}}
        await call.ask("sampling/createMessage", {"messages": [prompt], "maxTokens": 20})
    return f"summary of {call.text}"


serve(summarize)
