import json
from collections import Counter

from flask import Flask

app = Flask("reviews")
reviews = [{"stars": number % 5 + 1} for number in range(50)]


@app.route("/stars")
def stars():
    return Counter(review["stars"] for review in reviews)


response = app.test_client().get("/stars")
print(json.dumps(response.json))
