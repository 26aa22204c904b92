# /// script
# requires-python = ">=3.9"
# dependencies = ["httpx"]
# ///
import httpx

request = httpx.Request("POST", "https://example.org", json={"name": "Ada", "scores": [1, 2]})
print(request.headers["content-length"], request.content)
