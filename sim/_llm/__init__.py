"""One step of a whole language model, as a sum of launches of the shipped models. See docs/llm.md."""
