-- Dumped from a store of schema 0002. It stands for users' data: never edit it or make it again.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0002');
CREATE TABLE conversation_items (
	position INTEGER NOT NULL,
	conversation_id VARCHAR NOT NULL,
	item_id VARCHAR NOT NULL,
	entry BLOB NOT NULL, added_in INTEGER DEFAULT '0' NOT NULL, removed_in INTEGER, logprobs BLOB,
	PRIMARY KEY (position),
	FOREIGN KEY(conversation_id) REFERENCES conversations (id) ON DELETE CASCADE
);
INSERT INTO "conversation_items" VALUES(1,'conv_f999d9c3df1360d19344a376b79afa74','msg_a43b43d21dc76800f14b3bf424cf348d',CAST('[{"type":"message","id":"msg_a43b43d21dc76800f14b3bf424cf348d","role":"user","content":[{"type":"input_text","text":"This one is removed later."}],"status":"completed"},null]' AS BLOB),1,3,NULL);
INSERT INTO "conversation_items" VALUES(2,'conv_f999d9c3df1360d19344a376b79afa74','msg_7b46f0c954940ede7950f1bf98a0e88f',CAST('[{"type":"message","id":"msg_7b46f0c954940ede7950f1bf98a0e88f","role":"user","content":[{"type":"input_text","text":"This one stays."}],"status":"completed"},null]' AS BLOB),1,NULL,NULL);
INSERT INTO "conversation_items" VALUES(3,'conv_f999d9c3df1360d19344a376b79afa74','msg_5fb1a30d201b171473ea1bf9858540b4',CAST('[{"type":"message","id":"msg_5fb1a30d201b171473ea1bf9858540b4","role":"user","content":[{"type":"input_text","text":"[[play 48bf0fb12543]]"}],"status":"completed"},null]' AS BLOB),2,NULL,NULL);
INSERT INTO "conversation_items" VALUES(4,'conv_f999d9c3df1360d19344a376b79afa74','rs_87d39c04e55b501b90f3a4e560887a7b',CAST('[{"type":"reasoning","id":"rs_87d39c04e55b501b90f3a4e560887a7b","status":"completed","summary":[],"content":[{"type":"reasoning_text","text":"Hm."}]},null]' AS BLOB),2,NULL,NULL);
INSERT INTO "conversation_items" VALUES(5,'conv_f999d9c3df1360d19344a376b79afa74','msg_77f43a0e908e0f679edf5da4dda42680',CAST('[{"type":"message","id":"msg_77f43a0e908e0f679edf5da4dda42680","status":"completed","role":"assistant","content":[{"type":"output_text","text":"In Münster.","annotations":[],"logprobs":[]}],"phase":"final_answer"},null]' AS BLOB),2,NULL,CAST('[{"token":"In","logprob":-0.5,"bytes":[73,110],"top_logprobs":[{"token":"In","logprob":-0.5,"bytes":[73,110]}]},{"token":" Münster","logprob":-0.5,"bytes":[32,77,195,188,110,115,116,101,114],"top_logprobs":[{"token":" Münster","logprob":-0.5,"bytes":[32,77,195,188,110,115,116,101,114]}]},{"token":".","logprob":-0.5,"bytes":[46],"top_logprobs":[{"token":".","logprob":-0.5,"bytes":[46]}]}]' AS BLOB));
CREATE TABLE conversations (
	id VARCHAR NOT NULL,
	owner VARCHAR NOT NULL,
	used_at DOUBLE NOT NULL,
	body BLOB NOT NULL, version INTEGER DEFAULT '0' NOT NULL, deleted BOOLEAN DEFAULT 0 NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "conversations" VALUES('conv_f999d9c3df1360d19344a376b79afa74','b47c6891ce2816586eef5181f8f36fe7',1.7983133800993151665e+09,CAST('{"id":"conv_f999d9c3df1360d19344a376b79afa74","object":"conversation","created_at":1798313380,"metadata":{}}' AS BLOB),3,0);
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
INSERT INTO "history" VALUES('5fb1a30d201b171473ea1bf9858540b4',NULL,'b47c6891ce2816586eef5181f8f36fe7','msg_5fb1a30d201b171473ea1bf9858540b4',1.79831338007204413415e+09,CAST('[{"type":"message","id":"msg_5fb1a30d201b171473ea1bf9858540b4","role":"user","content":[{"type":"input_text","text":"[[play 48bf0fb12543]]"}],"status":"completed"},null]' AS BLOB),NULL);
INSERT INTO "history" VALUES('0ad3996bc6f7ea866d1d5d4195b6d680','5fb1a30d201b171473ea1bf9858540b4','b47c6891ce2816586eef5181f8f36fe7','rs_87d39c04e55b501b90f3a4e560887a7b',1.79831338009570765494e+09,CAST('[{"type":"reasoning","id":"rs_87d39c04e55b501b90f3a4e560887a7b","status":"completed","summary":[],"content":[{"type":"reasoning_text","text":"Hm."}]},null]' AS BLOB),NULL);
INSERT INTO "history" VALUES('b9a73353278c0a9862a770032a6c8295','0ad3996bc6f7ea866d1d5d4195b6d680','b47c6891ce2816586eef5181f8f36fe7','msg_77f43a0e908e0f679edf5da4dda42680',1.79831338009570765494e+09,CAST('[{"type":"message","id":"msg_77f43a0e908e0f679edf5da4dda42680","status":"completed","role":"assistant","content":[{"type":"output_text","text":"In Münster.","annotations":[],"logprobs":[]}],"phase":"final_answer"},null]' AS BLOB),CAST('[{"token":"In","logprob":-0.5,"bytes":[73,110],"top_logprobs":[{"token":"In","logprob":-0.5,"bytes":[73,110]}]},{"token":" Münster","logprob":-0.5,"bytes":[32,77,195,188,110,115,116,101,114],"top_logprobs":[{"token":" Münster","logprob":-0.5,"bytes":[32,77,195,188,110,115,116,101,114]}]},{"token":".","logprob":-0.5,"bytes":[46],"top_logprobs":[{"token":".","logprob":-0.5,"bytes":[46]}]}]' AS BLOB));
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
INSERT INTO "responses" VALUES('resp_d502930637261eb622ee4c624a11b59e','b47c6891ce2816586eef5181f8f36fe7',1.79831338007165217394e+09,CAST('{"id":"resp_d502930637261eb622ee4c624a11b59e","object":"response","created_at":1798313380,"status":"completed","completed_at":1798313380,"error":null,"incomplete_details":null,"usage":{"input_tokens":95,"input_tokens_details":{"cached_tokens":7,"cache_write_tokens":0},"output_tokens":15,"output_tokens_details":{"reasoning_tokens":3},"total_tokens":110},"output":[{"type":"reasoning","id":"rs_87d39c04e55b501b90f3a4e560887a7b","status":"completed","summary":[],"content":[{"type":"reasoning_text","text":"Hm."}]},{"type":"message","id":"msg_77f43a0e908e0f679edf5da4dda42680","status":"completed","role":"assistant","content":[{"type":"output_text","text":"In Münster.","annotations":[],"logprobs":[{"token":"In","logprob":-0.5,"bytes":[73,110],"top_logprobs":[{"token":"In","logprob":-0.5,"bytes":[73,110]}]},{"token":" Münster","logprob":-0.5,"bytes":[32,77,195,188,110,115,116,101,114],"top_logprobs":[{"token":" Münster","logprob":-0.5,"bytes":[32,77,195,188,110,115,116,101,114]}]},{"token":".","logprob":-0.5,"bytes":[46],"top_logprobs":[{"token":".","logprob":-0.5,"bytes":[46]}]}]}],"phase":"final_answer"}],"instructions":null,"previous_response_id":null,"max_output_tokens":null,"max_tool_calls":null,"prompt_cache_key":null,"safety_identifier":null,"user":null,"temperature":1.0,"top_p":1.0,"presence_penalty":0.0,"frequency_penalty":0.0,"conversation":{"id":"conv_f999d9c3df1360d19344a376b79afa74"},"tools":[],"tool_choice":"auto","parallel_tool_calls":true,"text":{"format":{"type":"text"}},"reasoning":{"effort":null,"summary":null},"top_logprobs":1,"truncation":"disabled","store":true,"background":false,"metadata":{},"service_tier":"default","model":"gpt-oss"}' AS BLOB),'b9a73353278c0a9862a770032a6c8295',1,NULL,1.79831339507165217398e+09,0,0,'conv_f999d9c3df1360d19344a376b79afa74',1);
CREATE TABLE sealing_keys (
	id VARCHAR NOT NULL,
	secret VARCHAR NOT NULL,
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
COMMIT;
