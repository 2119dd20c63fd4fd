"""The case file's JSON Schema, with which editors complete and check a case as it is typed."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from ibe_opt.case.block_schemas import schema_of
from ibe_opt.case.overrides import BLOCK_LISTS
from ibe_opt.case.plugins import known_blocks
from ibe_opt.case.schema import CaseFile


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    blocks = {name: schema_of(block) for name, block in known_blocks(()).items()}
    sections: list[Any] = [(section, "validation") for section in (CaseFile, *blocks.values())]
    definitions = models_json_schema(sections, schema_generator=_Untitled)[1]["$defs"]
    case = definitions.pop("CaseFile")
    definitions["Block"] = {
        "description": "One block by name. Any other name is a custom block's.",
        "type": "object",
        "properties": {name: {"$ref": f"#/$defs/{keys.__name__}"} for name, keys in blocks.items()},
        "minProperties": 1,
        "maxProperties": 1,
    }
    block = {"$ref": "#/$defs/Block"}
    for name in BLOCK_LISTS:
        case["properties"][name]["anyOf"] = [{"type": "array", "items": block}, block, {"type": "null"}]
    average = {"required": ["average"], "properties": {"average": {"const": True}}}
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        **case,
        "title": "ibe-opt case",
        "oneOf": [{"required": ["source"]}, {"required": ["environment"]}],
        "allOf": [{"oneOf": [{"required": ["discount"]}, {"required": ["discount_rate"]}, average]}],
        "$defs": definitions,
    }
