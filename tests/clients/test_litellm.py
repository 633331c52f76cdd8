"""LiteLLM as a gateway, configured as docs/tenants.md says."""

import json
import sys

import pytest

from tests.clients.installs import installed
from tests.clients.snippets import edited
from tests.support import pages, servers

pytestmark = pytest.mark.slow

TEAMS = """
from litellm.proxy._types import UserAPIKeyAuth

async def by_key(request, api_key):
    return UserAPIKeyAuth(api_key=api_key, team_alias=api_key.removeprefix("sk-"))
"""
# With these, LiteLLM connects to its models and to nothing else.
OFFLINE = {f"LITELLM_LOCAL_{name}": "True" for name in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS")}
HI = [{"role": "user", "content": "Hi."}]
BODIES = {
    "/v1/chat/completions": {"messages": HI},
    "/v1/responses": {"input": "Hi."},
    "/v1/messages": {"messages": HI, "max_tokens": 50},
}


def test_each_team_is_a_tenant_and_cannot_name_another(engine, tmp_path):
    tenants, install_command, config, hook = pages.code_blocks(pages.section("tenants.md", "Behind a gateway"))
    (tmp_path / "tenants.yaml").write_text(tenants)
    (tmp_path / "name_tenant.py").write_text(hook)
    (tmp_path / "teams.py").write_text(TEAMS)
    folder = installed(install_command)
    with servers.attached(engine, "--tenants", tmp_path / "tenants.yaml") as server:
        config = edited(config, "http://127.0.0.1:30000", server.url)
        (tmp_path / "config.yaml").write_text(config + "general_settings: {custom_auth: teams.by_key}\n")
        command = sys.executable, "-S", folder / "bin/litellm", "--telemetry", "False", "--host", "127.0.0.1"
        env = OFFLINE | {"PYTHONPATH": str(folder), "LITELLM_MASTER_KEY": "sk-" + "0123456789abcdef" * 2}
        with servers.started("--config", "config.yaml", command=command, env=env, cwd=tmp_path) as gateway:
            gateway.wait_until_up("/health/liveliness", 180)
            forged = {"x-tenant": "search", "X-Tenant": "search"}
            for path, body in BODIES.items():
                for team, more in ("search", {}), ("ads", {"extra_headers": forged, "headers": forged}):
                    headers = {"Authorization": f"Bearer sk-{team}", "x-tenant": "search"}
                    reply = gateway.http.post(path, json={"model": "gpt-oss"} | body | more, headers=headers)
                    assert reply.status_code == 200 and "Hello." in reply.text, reply.text
        logged = [json.loads(line)["tenant"] for line in server.log().splitlines() if '"method":"POST"' in line]
    assert logged == ["search", "ads"] * 3
