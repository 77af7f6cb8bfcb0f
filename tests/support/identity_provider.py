"""An OpenID Connect provider on loopback. Whoever comes to it is `subject`."""

import base64
import hashlib
import json
import secrets
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

CLIENT_ID, CLIENT_SECRET = "watchbill", "a secret of the test's"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, (_, _, path, query, _) = self.server, urlsplit(self.path)
        if provider.down:
            self.reply(503, {})
        elif path == "/authorize":
            provider.asked, provider.code = dict(parse_qsl(query)), secrets.token_hex()
            answer = urlencode({"code": provider.code, "state": provider.asked["state"]})
            self.reply(302, {}, Location=f"{provider.asked['redirect_uri']}?{answer}")
        elif path == "/userinfo":
            self.reply(200, {"sub": provider.subject, "preferred_username": provider.subject})
        else:
            endpoints = {"authorization_endpoint": "authorize", "token_endpoint": "token"}
            endpoints |= {"userinfo_endpoint": "userinfo", "jwks_uri": "keys"}
            self.reply(200, {"issuer": provider.url} | {name: f"{provider.url}/{at}" for name, at in endpoints.items()})

    def do_POST(self):
        provider, form = self.server, dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        given = (form["code"], form["client_secret"], challenge.decode())
        if given != (provider.code, CLIENT_SECRET, provider.asked["code_challenge"]):
            self.reply(400, {"error": "invalid_grant"})
            return
        claims = {"iss": provider.url, "aud": provider.audience, "sub": provider.subject, "exp": int(time.time()) + 60}
        self.reply(200, {"access_token": "token", "id_token": jwt.encode(claims, provider.key, "RS256")})

    def reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Type": "application/json"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def identity_provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as provider:
        provider.url, provider.audience = f"http://127.0.0.1:{provider.server_port}", CLIENT_ID
        provider.down = False
        provider.key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        yield provider
        provider.shutdown()
