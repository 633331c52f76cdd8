BEGIN TRANSACTION;
CREATE TABLE adoptions (
	former_owner VARCHAR NOT NULL, 
	owner VARCHAR NOT NULL, 
	PRIMARY KEY (former_owner)
);
INSERT INTO "adoptions" VALUES('46da6d8caa92614f217803ddcaf168b3','f877531566dc670d7bb383a5998f5861');
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0004');
CREATE TABLE conversation_items (
	position INTEGER NOT NULL, 
	conversation_id VARCHAR NOT NULL, 
	item_id VARCHAR NOT NULL, 
	entry BLOB NOT NULL, added_in INTEGER DEFAULT '0' NOT NULL, removed_in INTEGER, logprobs BLOB, 
	PRIMARY KEY (position), 
	FOREIGN KEY(conversation_id) REFERENCES conversations (id) ON DELETE CASCADE
);
CREATE TABLE conversations (
	id VARCHAR NOT NULL, 
	owner VARCHAR NOT NULL, 
	used_at DOUBLE NOT NULL, 
	body BLOB NOT NULL, version INTEGER DEFAULT '0' NOT NULL, deleted BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "conversations" VALUES('conv_of_the_key','46da6d8caa92614f217803ddcaf168b3',1.79861323564507794383e+09,X'7B226964223A22636F6E765F6F665F7468655F6B6579227D',1,0);
INSERT INTO "conversations" VALUES('conv_of_the_tenant','f877531566dc670d7bb383a5998f5861',1.79861323567231249807e+09,X'7B226964223A22636F6E765F6F665F7468655F74656E616E74227D',1,0);
CREATE TABLE event_batches (
	response_id VARCHAR NOT NULL, 
	first_sequence INTEGER NOT NULL, 
	end_sequence INTEGER NOT NULL, 
	frames BLOB NOT NULL, 
	PRIMARY KEY (response_id, first_sequence), 
	FOREIGN KEY(response_id) REFERENCES responses (id) ON DELETE CASCADE
);
CREATE TABLE history (
	id VARCHAR NOT NULL, 
	parent VARCHAR, 
	owner VARCHAR NOT NULL, 
	item_id VARCHAR NOT NULL, 
	created_at DOUBLE NOT NULL, 
	entry BLOB NOT NULL, logprobs BLOB, 
	PRIMARY KEY (id), 
	FOREIGN KEY(parent) REFERENCES history (id)
);
CREATE TABLE responses (
	id VARCHAR NOT NULL, 
	owner VARCHAR NOT NULL, 
	created_at DOUBLE NOT NULL, 
	body BLOB NOT NULL, 
	tail VARCHAR, 
	input_count INTEGER NOT NULL, 
	runner VARCHAR, 
	lease_until DOUBLE NOT NULL, 
	cancel_requested BOOLEAN NOT NULL, 
	watched BOOLEAN NOT NULL, conversation_id VARCHAR, conversation_version INTEGER, 
	PRIMARY KEY (id), 
	FOREIGN KEY(tail) REFERENCES history (id)
);
CREATE TABLE sealing_keys (
	id VARCHAR NOT NULL, 
	secret VARCHAR NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE spent_approvals (
	id VARCHAR NOT NULL, 
	spender VARCHAR NOT NULL, 
	spent_at DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
CREATE INDEX ix_history_parent ON history (parent);
CREATE INDEX ix_history_item_id ON history (item_id);
CREATE INDEX ix_responses_tail ON responses (tail);
CREATE INDEX ix_responses_created_at ON responses (created_at);
CREATE INDEX ix_conversations_used_at ON conversations (used_at);
CREATE INDEX ix_conversation_items_item_id ON conversation_items (item_id);
CREATE INDEX ix_responses_snapshot ON responses (conversation_id, conversation_version);
CREATE INDEX ix_conversation_items_in_order ON conversation_items (conversation_id, position, added_in, removed_in);
CREATE INDEX ix_spent_approvals_spent_at ON spent_approvals (spent_at);
CREATE INDEX ix_adoptions_owner ON adoptions (owner);
COMMIT;
