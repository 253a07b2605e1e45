"""Makes N streamed calls at once with the `openai` library alone, and prints each answer."""

import asyncio
import sys

from openai import AsyncOpenAI


async def ask(client: AsyncOpenAI, number: int) -> str:
    stream = await client.chat.completions.create(
        model="scripted",
        messages=[
            {"role": "system", "content": "Answer."},
            {"role": "user", "content": f"lane {number}"},
        ],
        stream=True,
        stream_options={"include_usage": True},
    )
    return "".join([c.delta.content or "" async for chunk in stream for c in chunk.choices])


async def main(calls: int) -> None:
    async with AsyncOpenAI(max_retries=0, timeout=600) as client:
        print(*await asyncio.gather(*(ask(client, number) for number in range(calls))), sep="\n")


asyncio.run(main(int(sys.argv[1])))
