"""`since` inside agent frameworks: the modules `langchain`, `pydantic_ai` and `openai_agents`."""
