"""Messages in the registry's wire format, read by confluent-kafka's deserializers."""

import tempfile
from functools import cache
from pathlib import Path

import grpc_tools
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.type import date_pb2
from grpc_tools import protoc


def schema_id(data: bytes) -> int:
    assert data[0] == 0
    return int.from_bytes(data[1:5], "big")


def avro_record(name: str, /, **fields) -> dict:
    """A record's schema.  Each field is a type, or a dictionary with its type and default."""
    listed = [t if isinstance(t, dict) and "default" in t else {"type": t} for t in fields.values()]
    named = [{"name": field, **rest} for field, rest in zip(fields, listed, strict=True)]
    return {"type": "record", "name": name, "fields": named}


@cache
def protobuf_class(definition: str) -> type:
    """The first message of a .proto file, as protoc compiles it."""
    includes = [Path(grpc_tools.__file__).parent / "_proto", Path(date_pb2.__file__).parents[2]]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "schema.proto").write_text(definition)
        options = [f"-I{path}" for path in (folder, *includes)]
        options += ["--include_imports", f"--descriptor_set_out={folder}/out"]
        assert protoc.main(["protoc", *options, "schema.proto"]) == 0, definition
        files = descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    first = files[-1].message_type[0].name
    compiled = pool.FindFileByName("schema.proto")
    return message_factory.GetMessageClass(compiled.message_types_by_name[first])


def decode(client: SchemaRegistryClient, data: bytes):
    """Decode by the schema that the message names.  JSON is also validated against it."""
    schema = client.get_schema(schema_id(data))
    if schema.schema_type == "PROTOBUF":
        deserializer = ProtobufDeserializer(protobuf_class(schema.schema_str), {})
    elif schema.schema_type == "JSON":
        deserializer = JSONDeserializer(schema.schema_str)
    else:
        deserializer = AvroDeserializer(client)
    return deserializer(data, SerializationContext("topic", MessageField.VALUE))
