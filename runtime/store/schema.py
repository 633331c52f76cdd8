"""The tables as they are now. A change here needs a migration in `migrations/versions`.

JSON is kept as bytes, because PostgreSQL's text and jsonb types refuse the NUL character.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    false,
)

metadata = MetaData()

history = Table(
    "history",
    metadata,
    Column("id", String, primary_key=True),
    Column("parent", String, ForeignKey("history.id"), index=True),
    Column("owner", String, nullable=False),
    Column("item_id", String, nullable=False, index=True),
    Column("created_at", Double, nullable=False),
    Column("entry", LargeBinary, nullable=False),
    Column("logprobs", LargeBinary),
)

responses = Table(
    "responses",
    metadata,
    Column("id", String, primary_key=True),
    Column("owner", String, nullable=False),
    Column("created_at", Double, nullable=False, index=True),
    Column("body", LargeBinary, nullable=False),
    Column("tail", String, ForeignKey("history.id"), index=True),
    Column("input_count", Integer, nullable=False),  # How many of the chain's links came before the output.
    Column("runner", String),  # Null once the response has ended.
    Column("lease_until", Double, nullable=False),
    Column("cancel_requested", Boolean, nullable=False),
    Column("watched", Boolean, nullable=False),
    Column("conversation_id", String),  # With the next, the snapshot that comes before the chain.
    Column("conversation_version", Integer),
    Index("ix_responses_snapshot", "conversation_id", "conversation_version"),
)

event_batches = Table(
    "event_batches",
    metadata,
    Column("response_id", String, ForeignKey("responses.id", ondelete="CASCADE"), primary_key=True),
    Column("first_sequence", Integer, primary_key=True),
    Column("end_sequence", Integer, nullable=False),
    Column("frames", LargeBinary, nullable=False),
)

conversations = Table(
    "conversations",
    metadata,
    Column("id", String, primary_key=True),
    Column("owner", String, nullable=False),
    Column("used_at", Double, nullable=False, index=True),
    Column("body", LargeBinary, nullable=False),
    Column("version", Integer, nullable=False, server_default="0"),
    Column("deleted", Boolean, nullable=False, server_default=false()),
)

conversation_items = Table(
    "conversation_items",
    metadata,
    Column("position", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("conversation_id", String, ForeignKey("conversations.id", ondelete="CASCADE"), nullable=False),
    Column("item_id", String, nullable=False, index=True),
    Column("entry", LargeBinary, nullable=False),
    Column("added_in", Integer, nullable=False, server_default="0"),
    Column("removed_in", Integer),
    Column("logprobs", LargeBinary),
    Index("ix_conversation_items_in_order", "conversation_id", "position", "added_in", "removed_in"),
)

sealing_keys = Table(
    "sealing_keys",
    metadata,
    Column("id", String, primary_key=True),
    Column("secret", String, nullable=False),
)

spent_approvals = Table(
    "spent_approvals",
    metadata,
    Column("id", String, primary_key=True),
    Column("spender", String, nullable=False),  # Random. It tells a request whether the row is its own.
    Column("spent_at", Double, nullable=False, index=True),
)

adoptions = Table(
    "adoptions",
    metadata,
    Column("former_owner", String, primary_key=True),
    Column("owner", String, nullable=False, index=True),
)

recorded_chains = Table(
    "recorded_chains",
    metadata,
    Column("id", String, primary_key=True),
    Column("session_id", String, nullable=False, index=True),
    Column("owner", String, nullable=False, index=True),
    Column("tenant", String, nullable=False),
    Column("session", String, nullable=False, index=True),  # Its name, as in the log.
    Column("model", String, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double, nullable=False, index=True),
    Column("steps", Integer, nullable=False),
    Column("misses", Integer, nullable=False),
    Column("bytes", BigInteger, nullable=False),
)

recorded_steps = Table(
    "recorded_steps",
    metadata,
    Column("id", String, primary_key=True),
    Column("chain", String, ForeignKey("recorded_chains.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("base", String),  # The step that its prompt is packed against. Null for a chain's first.
    Column("started_at", Double, nullable=False),
    Column("summary", LargeBinary, nullable=False),
    Column("prompt", LargeBinary, nullable=False),
    Column("outputs", LargeBinary, nullable=False),
)
