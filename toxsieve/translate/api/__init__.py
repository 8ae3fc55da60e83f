"""OpenAI-compatible chat APIs: a general client, and a translator that uses it."""
