from ._generated.tailwater.v1 import admin_pb2, error_pb2, sql_pb2

__all__ = ["admin_pb2", "error_pb2", "sql_pb2"]
