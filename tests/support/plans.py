"""Holds plans to their JSON Schema."""

import jsonschema

from scripts.plan_format import schema

SCHEMA = schema()
_VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


def check_schema(plan_json):
    """The same document, once it has passed the schema."""
    _VALIDATOR.validate(plan_json)
    return plan_json
