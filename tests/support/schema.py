"""Holds records to the published JSON Schema."""

import json
from importlib.resources import files

from jsonschema import Draft202012Validator

SCHEMA = json.loads(files("streamjobs.formats").joinpath("records.schema.json").read_text())
# Readers must allow for new fields, but the job may write none that the schema lacks.
check_record = Draft202012Validator(SCHEMA | {"unevaluatedProperties": False}).validate
