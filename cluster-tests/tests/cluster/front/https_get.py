"""Prints the status of a GET on loopback over verified TLS. The arguments: port, authority file, path, token."""

import http.client
import ssl
import sys

port, authority, path, token = sys.argv[1:]
context = ssl.create_default_context(cafile=authority)
connection = http.client.HTTPSConnection("127.0.0.1", int(port), context=context)
connection.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
print(connection.getresponse().status)
