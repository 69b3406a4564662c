"""One small app in each stack, written as its users write it, behind one interface.

`say` sends a person's words, or with None the history as it is. `histories` outlives a restart.
"""

import asyncio
import json
from pathlib import Path

from pydantic import BaseModel

import since
from tests.integrations.provider import BASE_URL
from tests.support import user

SUMMARISE = "Summarise this."


class City(BaseModel):
    city: str


def read_file(path: str) -> str:
    """Read a file."""
    return f"{since.current_session().id} read: {Path(path).read_text()}"


def stamp_file(path: str) -> str:
    """Read a file, and say so."""
    return since.current_session().files.read_text(path)


TOOLS = [read_file, stamp_file]


class Stack:
    def __init__(self, provider, options, histories=None):
        self.provider, self.options = provider, options
        self.histories = self.new_histories() if histories is None else histories
        self.build()

    def new_histories(self):
        return {}

    def history(self, person):
        return self.histories.setdefault(person, [])

    def drop_reply(self, person):
        self.history(person).pop()


class Decorator(Stack):
    def build(self):
        self.create = since.since_time(**self.options)(self.provider.client.chat.completions.create)

    def say(self, person, text, *, stream=False, structured=False, summarise=False):
        history = self.history(person)
        schema = {"type": "json_schema", "json_schema": {"name": "City", "schema": City.model_json_schema()}}
        extra = {"response_format": schema} if structured else {}
        with self.options["store"].session(person).use():
            if summarise:
                with since.unrecorded():
                    summary = self.create(model="m", messages=[*history[:-2], user(SUMMARISE)])
                history[:-2] = [user(summary.choices[0].message.content)]
            history += [user(text)] if text else []
            while True:
                history.append(self._reply(self.create(model="m", messages=history, stream=stream, **extra)))
                if not history[-1].get("tool_calls"):
                    return
                for call in history[-1]["tool_calls"]:
                    result = globals()[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
                    history.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    def _reply(self, response):
        if hasattr(response, "usage"):
            return response.choices[0].message.model_dump(exclude_none=True)
        return {"role": "assistant", "content": "".join(c.choices[0].delta.content or "" for c in response)}


class Wrap(Decorator):
    def build(self):
        self.create = since.wrap(self.provider.client, **self.options).chat.completions.create


class LiteLLM(Decorator):
    def build(self):
        import litellm

        completion = since.since_time(**self.options)(litellm.completion)
        fixed = {"client": self.provider.client, "api_base": BASE_URL, "api_key": "test", "max_retries": 0}
        self.create = lambda model, **more: completion(f"openai/{model}", **more, **fixed)


def langchain_model(provider):
    from langchain_openai import ChatOpenAI

    clients = {"http_client": provider.http, "http_async_client": provider.async_http}
    return ChatOpenAI(model="m", base_url=BASE_URL, api_key="test", max_retries=0, **clients)


def thread(person):
    return {"configurable": {"thread_id": person}}


class LangChain(Stack):
    def new_histories(self):
        from langgraph.checkpoint.memory import InMemorySaver

        return InMemorySaver()

    def build(self):
        from since.integrations.langchain import SinceMiddleware

        self.model, self.middleware = langchain_model(self.provider), SinceMiddleware(**self.options)

    def agent(self, *before, **more):
        from langchain.agents import create_agent

        middleware = [*before, self.middleware]
        return create_agent(self.model, TOOLS, middleware=middleware, checkpointer=self.histories, **more)

    def say(self, person, text, *, stream=False, structured=False, summarise=False):
        from langchain.agents.middleware import SummarizationMiddleware
        from langchain.agents.structured_output import ProviderStrategy

        summariser = SummarizationMiddleware(self.model, trigger=("messages", 4), keep=("messages", 3))
        agent = self.agent(
            *[summariser][:summarise], response_format=ProviderStrategy(City) if structured else None
        )
        self.run(agent, {"messages": [user(text)] if text else []}, thread(person), stream)

    def run(self, agent, state, config, stream):
        return (
            list(agent.stream(state, config, stream_mode="messages"))
            if stream
            else agent.invoke(state, config)
        )

    def history(self, person):
        return self.agent().get_state(thread(person)).values["messages"]

    def drop_reply(self, person):
        from langchain.messages import RemoveMessage

        self.agent().update_state(thread(person), {"messages": [RemoveMessage(self.history(person)[-1].id)]})


class AsyncLangChain(LangChain):
    def run(self, agent, state, config, stream):
        async def streamed():
            return [each async for each in agent.astream(state, config, stream_mode="messages")]

        return asyncio.run(streamed() if stream else agent.ainvoke(state, config))


def pydantic_model(provider):
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return OpenAIChatModel("m", provider=OpenAIProvider(openai_client=provider.async_client))


class PydanticAI(Stack):
    def build(self):
        from pydantic_ai import Agent

        from since.integrations.pydantic_ai import SinceCapability

        capabilities = [SinceCapability(**self.options)]
        self.agent = Agent(pydantic_model(self.provider), tools=TOOLS, capabilities=capabilities)

    def say(self, person, text, *, stream=False, structured=False, summarise=False):
        from pydantic_ai import ModelRequest, NativeOutput, capture_run_messages
        from pydantic_ai.capabilities import ProcessHistory

        async def summarised(messages):
            summary = await self.agent.run(SUMMARISE, message_history=messages[:-3])
            return [ModelRequest.user_text_prompt(summary.output), *messages[-3:]]

        given = {
            "message_history": self.history(person),
            "conversation_id": person,
            "output_type": NativeOutput(City) if structured else str,
            "capabilities": [ProcessHistory(summarised)][:summarise],
        }

        async def run():
            if not stream:
                return await self.agent.run(text, **given)
            async with self.agent.run_stream(text, **given) as result:
                return [piece async for piece in result.stream_text(debounce_by=None)]

        with capture_run_messages() as messages:
            try:
                asyncio.run(run())
            finally:
                self.histories[person] = list(messages)


def openai_agent(provider, name="assistant", **more):
    from agents import Agent, OpenAIResponsesModel

    return Agent(name, model=OpenAIResponsesModel("m", provider.async_client), **more)


class OpenAIAgents(Stack):
    def build(self):
        from agents import function_tool

        from since.integrations.openai_agents import SinceRunner

        self.runner = SinceRunner(**self.options)
        self.agent = openai_agent(self.provider, tools=[function_tool(tool) for tool in TOOLS])

    def session(self, person):
        from agents import SQLiteSession

        if person not in self.histories:
            self.histories[person] = SQLiteSession(person)
        return self.histories[person]

    def say(self, person, text, *, stream=False, structured=False, summarise=False):
        from agents import Runner

        agent, session = self.agent.clone(output_type=City if structured else None), self.session(person)

        async def run():
            if summarise:
                items = await session.get_items()
                summary = await Runner.run(agent, [*items[:-2], user(SUMMARISE)])
                await session.clear_session()
                await session.add_items([user(summary.final_output), *items[-2:]])
            if not stream:
                return await self.runner.run(agent, text or [], session=session)
            return [
                each async for each in self.runner.run_streamed(agent, text, session=session).stream_events()
            ]

        asyncio.run(run())

    def history(self, person):
        return asyncio.run(self.session(person).get_items())

    def drop_reply(self, person):
        asyncio.run(self.session(person).pop_item())


STACKS = [Decorator, Wrap, LiteLLM, LangChain, AsyncLangChain, PydanticAI, OpenAIAgents]
