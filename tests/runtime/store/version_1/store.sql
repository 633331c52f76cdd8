-- Dumped from a store that Descant 0.1.0 wrote. It stands for users' data: never edit it or make it again.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE conversation_items (
	position INTEGER NOT NULL,
	conversation_id VARCHAR NOT NULL,
	item_id VARCHAR NOT NULL,
	entry BLOB NOT NULL,
	PRIMARY KEY (position),
	FOREIGN KEY(conversation_id) REFERENCES conversations (id) ON DELETE CASCADE
);
INSERT INTO "conversation_items" VALUES(1,'conv_57d8f9a81655fa529a9a36b018a47ac8','msg_eaf24b218c8c51218c97dc7fd7c88086',CAST('[{"type":"message","id":"msg_eaf24b218c8c51218c97dc7fd7c88086","role":"user","content":[{"type":"input_text","text":"Where is Münster? [[play 000000000001]]"}],"status":"completed"},null]' AS BLOB));
INSERT INTO "conversation_items" VALUES(2,'conv_57d8f9a81655fa529a9a36b018a47ac8','rs_cffbec1fee7e9c5fd01db5143969b9a1',CAST('[{"type":"reasoning","id":"rs_cffbec1fee7e9c5fd01db5143969b9a1","status":"completed","summary":[],"content":[{"type":"reasoning_text","text":"Look up Münster."}]},{"version":1,"model":"harmony:8bf3b1a589019c91","parts":[{"reasoning":"Look up Münster."},{"text":"One moment."},{"id":"call_77489963fc684f7bf9cb4b6c","name":"find","arguments":"{ \"q\":\"Münster\" }","namespace":"maps","raw":false}],"ids":[200005,35644,200008,12211,869,161880,13,200007,200006,173781,200005,12606,815,200008,5045,4205,13,200007,200006,173781,200005,12606,815,316,28,48251,4231,220,200003,4108,200008,90,392,80,7534,44,4515,3968,1,388,200012]}]' AS BLOB));
INSERT INTO "conversation_items" VALUES(3,'conv_57d8f9a81655fa529a9a36b018a47ac8','msg_e3d071e4d334ae06e517d05763d473e9',CAST('[{"type":"message","id":"msg_e3d071e4d334ae06e517d05763d473e9","status":"completed","role":"assistant","content":[{"type":"output_text","text":"One moment.","annotations":[],"logprobs":[]}]},null]' AS BLOB));
INSERT INTO "conversation_items" VALUES(4,'conv_57d8f9a81655fa529a9a36b018a47ac8','fc_7046c5e278860c2c415fa2bb1d2b69d3',CAST('[{"type":"function_call","id":"fc_7046c5e278860c2c415fa2bb1d2b69d3","status":"completed","call_id":"call_77489963fc684f7bf9cb4b6c","name":"find","arguments":"{ \"q\":\"Münster\" }","namespace":"maps"},null]' AS BLOB));
CREATE TABLE conversations (
	id VARCHAR NOT NULL,
	owner VARCHAR NOT NULL,
	used_at DOUBLE NOT NULL,
	body BLOB NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "conversations" VALUES('conv_57d8f9a81655fa529a9a36b018a47ac8','b47c6891ce2816586eef5181f8f36fe7',1.79823184426199173925e+09,CAST('{"id":"conv_57d8f9a81655fa529a9a36b018a47ac8","object":"conversation","created_at":1798231844,"metadata":{"topic":"maps"}}' AS BLOB));
CREATE TABLE event_batches (
	response_id VARCHAR NOT NULL,
	first_sequence INTEGER NOT NULL,
	end_sequence INTEGER NOT NULL,
	frames BLOB NOT NULL,
	PRIMARY KEY (response_id, first_sequence),
	FOREIGN KEY(response_id) REFERENCES responses (id) ON DELETE CASCADE
);
INSERT INTO "event_batches" VALUES('resp_550269c651a93b3b70ce192f7f1cf186',0,13,X'7801ED58CB72EA38109D75BE22E53543610C06F307F305773135A592E536F18D2DF94A7226A954FE7D8EFC4E6C48EEA460C50EA4B6BACF51EBB45AF444D21EEE35995249434BA1895B4AEE126EF9E1FED5B32F257907EFE3BCB7F00CFDAA480A62B22A62D2DE61B5E8CDBCC3AB9725ED776CBB5DADC348845B9F47411CC4BB95203F5AA7BBD417A9BF0FB1988A7F92B02347186B43611CE3FE2EDAAF037FBFD9C0B1E5B632B0CD242BB53A2236E3CC5551E684D8EB0F6495E70B8FB45688ACF993C9CE8425647996638D66A632FC0894CD1F55D9B282CBBFFF59C083B1BA12360337DD7CA9E9295395611D276C401AA5FB200C229F6F36C207D6340A45B2D925BECFF93EA0046116FC99352E98558F34ACEB26AC5239133C1F4203C0A2B418130FC41EE9A58BC2F094EC0B5C63FBB23473FC775886DF968A9234D8D240E72FB1415695AC6C7F0388A937B024C9738BA557CE24D5CDC6BEB0F7E342C927D2863B323A672E5E10E3A86A427F509970F9C22BAB00B6E41A60287F070C8C12ECE91924BF7AA9D285DBE13ED5EA89B737974CDC2899C9A39BA41486306B409AAA28B86EC980A98395AB23C88A118EC3A92B29DA50BD24333CCE6BF68D558E8B2684988BC7A3569544A6362305F2C2653E3C625543FA097098ADE9F5124A79955BB7872AA11C288FA5FD5321F9DEDEEEEEFEA00F2769949D274FD3C806CB4E4E947F3B51B713753B515D6D6A653383AC2D79929CA95213CBB9D3B546D9A9B59E6532A1E75A37DCDA232D2A505A5C69402570D5AC3047C6E34DBC0A769B681D85C4835DB2DD06B11F0AA7F362BFDA3B4FF3054AABBC9646633258482724D0540B01770A3AAB21ED3C838EDA4F204F4DE730074002884DC9FA229C09499DAB813617DF88B6F68B5AC93BA5F7100E9752819BA69ABAA23168F60902462B2DA1B9969F94D289E51C7CDC1E2E017F0C63813A8138912D7F496FAE2E4C02FD1EA4ED3521DDFF2063AF812ABC26AAF2E11A9076D784C4F38C5F03D4FE9AA0969F235292BE769C60382710D165F034975D28427D80CA07B73D4BF81F0BC79C56744A5BEB7F720EDCC4720E9D8F9BF125F4EF2BF23FC1FEBF8B8143B03C4B462BB1BDE12C17B85C7776172AFF5DBBE9DABEB3C5BFEF7D46B501DF9CCA9AF3CC9DBA49B4DDF1C9E3318E76DA89E0B2D4F5BBAED00F2DEFA59AFB7138FDEFC95BC0EF35F8885BA2B7EF1B6F3F70A23C1A1A1E065EBDBAE54E7A5B58364DF8BF1A79D50FAFD02776BBD6B6F3D0907723E345FB9EF6DD0216B722D72337CF01FE26EC17C5CDB04F8E6F5E467B12AF9C8DB8E6DD9E5186E71508F5ED19E5F433CA7F70E50F08');
CREATE TABLE history (
	id VARCHAR NOT NULL,
	parent VARCHAR,
	owner VARCHAR NOT NULL,
	item_id VARCHAR NOT NULL,
	created_at DOUBLE NOT NULL,
	entry BLOB NOT NULL,
	PRIMARY KEY (id),
	FOREIGN KEY(parent) REFERENCES history (id)
);
INSERT INTO "history" VALUES('eaf24b218c8c51218c97dc7fd7c88086',NULL,'b47c6891ce2816586eef5181f8f36fe7','msg_eaf24b218c8c51218c97dc7fd7c88086',1.79823184425100922583e+09,CAST('[{"type":"message","id":"msg_eaf24b218c8c51218c97dc7fd7c88086","role":"user","content":[{"type":"input_text","text":"Where is Münster? [[play 000000000001]]"}],"status":"completed"},null]' AS BLOB));
INSERT INTO "history" VALUES('0162cb87d2508efefa16db83c2e7752a','eaf24b218c8c51218c97dc7fd7c88086','b47c6891ce2816586eef5181f8f36fe7','rs_cffbec1fee7e9c5fd01db5143969b9a1',1.79823184426054883009e+09,CAST('[{"type":"reasoning","id":"rs_cffbec1fee7e9c5fd01db5143969b9a1","status":"completed","summary":[],"content":[{"type":"reasoning_text","text":"Look up Münster."}]},{"version":1,"model":"harmony:8bf3b1a589019c91","parts":[{"reasoning":"Look up Münster."},{"text":"One moment."},{"id":"call_77489963fc684f7bf9cb4b6c","name":"find","arguments":"{ \"q\":\"Münster\" }","namespace":"maps","raw":false}],"ids":[200005,35644,200008,12211,869,161880,13,200007,200006,173781,200005,12606,815,200008,5045,4205,13,200007,200006,173781,200005,12606,815,316,28,48251,4231,220,200003,4108,200008,90,392,80,7534,44,4515,3968,1,388,200012]}]' AS BLOB));
INSERT INTO "history" VALUES('fc46a5391089637e17eacd5646cf4a1c','0162cb87d2508efefa16db83c2e7752a','b47c6891ce2816586eef5181f8f36fe7','msg_e3d071e4d334ae06e517d05763d473e9',1.79823184426054883009e+09,CAST('[{"type":"message","id":"msg_e3d071e4d334ae06e517d05763d473e9","status":"completed","role":"assistant","content":[{"type":"output_text","text":"One moment.","annotations":[],"logprobs":[]}]},null]' AS BLOB));
INSERT INTO "history" VALUES('9d8ae984992395e5c41f829cdaf950a0','fc46a5391089637e17eacd5646cf4a1c','b47c6891ce2816586eef5181f8f36fe7','fc_7046c5e278860c2c415fa2bb1d2b69d3',1.79823184426054883009e+09,CAST('[{"type":"function_call","id":"fc_7046c5e278860c2c415fa2bb1d2b69d3","status":"completed","call_id":"call_77489963fc684f7bf9cb4b6c","name":"find","arguments":"{ \"q\":\"Münster\" }","namespace":"maps"},null]' AS BLOB));
INSERT INTO "history" VALUES('de276f751b23c4ec26ca010e936ba686','9d8ae984992395e5c41f829cdaf950a0','b47c6891ce2816586eef5181f8f36fe7','fco_de276f751b23c4ec26ca010e936ba686',1.79823184427137565616e+09,CAST('[{"type":"function_call_output","id":"fco_de276f751b23c4ec26ca010e936ba686","call_id":"call_77489963fc684f7bf9cb4b6c","output":"51.96 N","status":"completed"},null]' AS BLOB));
INSERT INTO "history" VALUES('eac10c552bd16cf91102b0d2eb3104e6','de276f751b23c4ec26ca010e936ba686','b47c6891ce2816586eef5181f8f36fe7','msg_ab4b03749296ea37d553b16ccd47c808',1.79823184427694821355e+09,CAST('[{"type":"message","id":"msg_ab4b03749296ea37d553b16ccd47c808","status":"completed","role":"assistant","content":[{"type":"output_text","text":"In Westphalia.","annotations":[],"logprobs":[]}]},null]' AS BLOB));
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
	watched BOOLEAN NOT NULL,
	PRIMARY KEY (id),
	FOREIGN KEY(tail) REFERENCES history (id)
);
INSERT INTO "responses" VALUES('resp_9f836391a44c193bf96cd47d11aa83ed','b47c6891ce2816586eef5181f8f36fe7',1.79823184424867558474e+09,CAST('{"id":"resp_9f836391a44c193bf96cd47d11aa83ed","object":"response","created_at":1798231844,"status":"completed","completed_at":1798231844,"error":null,"incomplete_details":null,"usage":{"input_tokens":128,"input_tokens_details":{"cached_tokens":7,"cache_write_tokens":0},"output_tokens":41,"output_tokens_details":{"reasoning_tokens":5},"total_tokens":169},"output":[{"type":"reasoning","id":"rs_cffbec1fee7e9c5fd01db5143969b9a1","status":"completed","summary":[],"content":[{"type":"reasoning_text","text":"Look up Münster."}],"encrypted_content":"dsc1.34aabd8d6d371fc4.U0Dzf-x78mMqS1TxniH_GCY9vWsQLiwVuQObgs_ifsUMWwzBm3H2vB7EohBL7cHVaIQ1GcCNxqivSz5w7ghXaQcpNZaTIhyt3trpOxfbjHTOLNIOUX9K93qiXEV7mGnPGeYQ1K6xCemuVPv5BdTiOcI5rS9N3vJyUWh6F4zDhTchk12iTzCSNJhNd0nImDNVtwhCNJ04rBKliHeSTv1B1S7I6POxWVyIlsFtiRePiuB0KbBGI3UdLVHs8tPk3laTae_H0th4hl4MEcEOvCm0mC6nxb5uAumYlfbxtrcAsJryA1Gk7HbpGaiiWgKJ1UeLnMbTtuqLWQP2ST14Qrt0LdHajM-Zvb2O5qwVvmCuVdcwLxWLkclGixw8A57KqqYbAQSgcc4-n5n6kZgmCpvvNO3C9h5aoCJK8u2kRinvkNlc0PXqqU1cd8IA3B_XHb40jw=="},{"type":"message","id":"msg_e3d071e4d334ae06e517d05763d473e9","status":"completed","role":"assistant","content":[{"type":"output_text","text":"One moment.","annotations":[],"logprobs":[]}]},{"type":"function_call","id":"fc_7046c5e278860c2c415fa2bb1d2b69d3","status":"completed","call_id":"call_77489963fc684f7bf9cb4b6c","name":"find","arguments":"{ \"q\":\"Münster\" }","namespace":"maps"}],"instructions":null,"previous_response_id":null,"max_output_tokens":null,"max_tool_calls":null,"prompt_cache_key":null,"safety_identifier":null,"user":null,"temperature":1.0,"top_p":1.0,"presence_penalty":0.0,"frequency_penalty":0.0,"conversation":{"id":"conv_57d8f9a81655fa529a9a36b018a47ac8"},"tools":[{"type":"namespace","name":"maps","tools":[{"name":"find","description":"Look it up.","parameters":{"type":"object","properties":{"q":{"type":"string"}}},"type":"function"}]}],"tool_choice":"auto","parallel_tool_calls":true,"text":{"format":{"type":"text"}},"reasoning":{"effort":null,"summary":null},"top_logprobs":0,"truncation":"disabled","store":true,"background":false,"metadata":{},"service_tier":"default","model":"gpt-oss"}' AS BLOB),'9d8ae984992395e5c41f829cdaf950a0',1,NULL,1.79823185924867558474e+09,0,0);
INSERT INTO "responses" VALUES('resp_550269c651a93b3b70ce192f7f1cf186','b47c6891ce2816586eef5181f8f36fe7',1.79823184427044987674e+09,CAST('{"id":"resp_550269c651a93b3b70ce192f7f1cf186","object":"response","created_at":1798231844,"status":"completed","completed_at":1798231844,"error":null,"incomplete_details":null,"usage":{"input_tokens":137,"input_tokens_details":{"cached_tokens":7,"cache_write_tokens":0},"output_tokens":9,"output_tokens_details":{"reasoning_tokens":0},"total_tokens":146},"output":[{"type":"message","id":"msg_ab4b03749296ea37d553b16ccd47c808","status":"completed","role":"assistant","content":[{"type":"output_text","text":"In Westphalia.","annotations":[],"logprobs":[]}]}],"instructions":null,"previous_response_id":"resp_9f836391a44c193bf96cd47d11aa83ed","max_output_tokens":null,"max_tool_calls":null,"prompt_cache_key":null,"safety_identifier":null,"user":null,"temperature":1.0,"top_p":1.0,"presence_penalty":0.0,"frequency_penalty":0.0,"conversation":null,"tools":[],"tool_choice":"auto","parallel_tool_calls":true,"text":{"format":{"type":"text"}},"reasoning":{"effort":null,"summary":null},"top_logprobs":0,"truncation":"disabled","store":true,"background":true,"metadata":{},"service_tier":"default","model":"gpt-oss"}' AS BLOB),'eac10c552bd16cf91102b0d2eb3104e6',5,NULL,1.79823185927044987674e+09,0,0);
CREATE TABLE sealing_keys (
	id VARCHAR NOT NULL,
	secret VARCHAR NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "sealing_keys" VALUES('34aabd8d6d371fc4','a-test-key-that-protects-nothing');
CREATE INDEX ix_history_parent ON history (parent);
CREATE INDEX ix_history_item_id ON history (item_id);
CREATE INDEX ix_responses_tail ON responses (tail);
CREATE INDEX ix_responses_created_at ON responses (created_at);
CREATE INDEX ix_conversations_used_at ON conversations (used_at);
CREATE INDEX ix_conversation_items_conversation_id ON conversation_items (conversation_id);
CREATE INDEX ix_conversation_items_item_id ON conversation_items (item_id);
COMMIT;
