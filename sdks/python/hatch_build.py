"""Generates the messages from the repository's proto/. A source distribution has them already."""

from pathlib import Path

from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).resolve().parent
PROTO = HERE.parent.parent / "proto"
GENERATED = HERE / "src/tailwater_client/_generated"


def generate():
    GENERATED.mkdir(exist_ok=True)
    files = sorted(str(file) for file in PROTO.glob("tailwater/v1/*.proto"))
    if protoc.main(["protoc", f"-I{PROTO}", f"--python_out={GENERATED}", f"--pyi_out={GENERATED}", *files]):
        raise RuntimeError(f"cannot compile {PROTO}")


class GenerateMessages(BuildHookInterface):
    def initialize(self, version, build_data):
        if not (HERE / "PKG-INFO").exists():
            generate()


if __name__ == "__main__":
    generate()
