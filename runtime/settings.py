import datetime
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from parsers.conversation import Json

ReasoningEvents = Literal["text", "summary", "open-responses"]
ReasoningField = Literal["reasoning", "reasoning_content"]


@dataclass(frozen=True)
class Settings:
    """The operator's choices and their defaults. `runtime.process.flags` describes each."""

    model_path: str | None = None
    served_model_names: Sequence[str] = ()
    tokenizer_path: str | None = None
    revision: str | None = None
    format: str | None = None
    chat_template: Path | None = None
    default_chat_template_kwargs: Json = field(default_factory=dict)
    identity: str | None = None
    date: datetime.date | None = None
    strict_headers: bool = False
    prefill_ahead: bool = False
    max_session_wait_seconds: float = 480
    session_admission: bool = True
    tool_prompt_format: str | None = None
    prompt_control_tokens: bool = True
    max_output_tokens: int | None = None
    max_reasoning_tokens: int | None = None
    strict_tools: bool = False
    sampling_defaults: Literal["model", "openai"] = "model"
    preferred_sampling_params: Json = field(default_factory=dict)

    engine_url: str | None = None
    engine_api_key: str | None = field(default=None, repr=False)
    engine_admin_api_key: str | None = field(default=None, repr=False)
    engine_stall_seconds: float = 300
    grammar_backend: Literal["llguidance", "xgrammar"] | None = None
    engine_flags: Sequence[str] = ()

    host: str = "127.0.0.1"
    port: int = 30000
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_keyfile_password: str | None = field(default=None, repr=False)
    api_keys: Sequence[str] = field(default=(), repr=False)
    tenants: Path | None = None
    admin_api_key: str | None = field(default=None, repr=False)
    share_cache: bool = False
    cors_origins: Sequence[str] = ()
    disable_playground: bool = False
    max_body_mb: int = 64
    max_concurrent_requests: int = 4096
    reasoning_field: ReasoningField = "reasoning"
    keep_alive_seconds: float = 10
    drain_seconds: float = 120
    image_hosts: Sequence[str] = ()
    image_folder: Path | None = None
    log_level: str | None = None

    store: str | None = field(default=None, repr=False)
    retention_days: float = 30
    conversation_retention_days: float | None = None
    record_sessions: bool = False
    record_days: float = 7
    record_mb: int = 1024
    encryption_keys: Sequence[str] = field(default=(), repr=False)
    reasoning_events: ReasoningEvents = "text"

    mcp_hosts: Sequence[str] = ()
    tool_servers: Sequence[str] = field(default=(), repr=False)
    python_sandbox: bool = False
    max_tool_calls: int = 64
    tool_seconds: float = 120
    tool_idle_seconds: float = 1200
    tool_output_characters: int = 32_000
    sandbox_key: str | None = field(default=None, repr=False)
    sandbox_interpreter: str | None = None
    sandbox_containers: int = 16
    sandbox_memory_mb: int = 1024
    sandbox_disk_mb: int = 128
    sandbox_processes: int = 32

    call_record_mb: int = 256
    token_cache_mb: int = 128

    @property
    def has_several_tenants(self) -> bool:
        return bool(self.tenants) or len(set(self.api_keys)) > 1

    @property
    def needs_separate_caches(self) -> bool:
        return self.has_several_tenants and not self.share_cache
