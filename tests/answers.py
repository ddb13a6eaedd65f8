"""A result's JSON without `made`, which tells the calls that gave one answer apart."""

import json


def without_made(text):
    return json.loads(
        text, object_hook=lambda fields: {k: fields[k] for k in fields if k != "made"}
    )


def answer(result):
    return without_made(result.to_json())
