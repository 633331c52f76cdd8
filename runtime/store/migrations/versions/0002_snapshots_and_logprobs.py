"""Responses refer to a version of their conversation, and logprobs are kept apart from their items.

No row is rewritten. An earlier response keeps its own copy of its conversation, and its items keep their logprobs.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("conversations", sa.Column("version", sa.Integer, nullable=False, server_default="0"))
    op.add_column("conversations", sa.Column("deleted", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("conversation_items", sa.Column("added_in", sa.Integer, nullable=False, server_default="0"))
    op.add_column("conversation_items", sa.Column("removed_in", sa.Integer))
    op.add_column("conversation_items", sa.Column("logprobs", sa.LargeBinary))
    op.add_column("history", sa.Column("logprobs", sa.LargeBinary))
    op.add_column("responses", sa.Column("conversation_id", sa.String))
    op.add_column("responses", sa.Column("conversation_version", sa.Integer))
    op.create_index("ix_responses_snapshot", "responses", ["conversation_id", "conversation_version"])
    in_order = ["conversation_id", "position", "added_in", "removed_in"]
    op.create_index("ix_conversation_items_in_order", "conversation_items", in_order)
    op.drop_index("ix_conversation_items_conversation_id")
