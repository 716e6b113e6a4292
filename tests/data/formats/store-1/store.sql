BEGIN TRANSACTION;
CREATE TABLE dispatch_fixtures (
	id TEXT NOT NULL,
	class_expected TEXT,
	body JSON NOT NULL,
	content_hash TEXT NOT NULL,
	updated_at DATETIME NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "dispatch_fixtures" VALUES('a','find_investors','{"id": "a", "input": {"query": "a", "thread_id": "a", "user_id": "bot"}, "class_expected": "find_investors"}','1abcc8e5bc8540a0f8b76cf462f81bf7','2026-12-25 11:09:56.181223');
INSERT INTO "dispatch_fixtures" VALUES('b','find_investors','{"id": "b", "input": {"query": "b", "thread_id": "b", "user_id": "bot"}, "class_expected": "find_investors"}','8b97a90bac1b4ffedf87537dc86029ab','2026-12-25 11:09:56.181245');
CREATE TABLE dryrig_schema_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT dryrig_schema_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "dryrig_schema_version" VALUES('0001');
CREATE TABLE harness_results (
	run TEXT NOT NULL,
	case_id TEXT NOT NULL,
	kind TEXT NOT NULL,
	outcome TEXT NOT NULL,
	trials INTEGER NOT NULL,
	passed_trials INTEGER NOT NULL,
	failed_trials INTEGER NOT NULL,
	class_expected TEXT,
	class_observed TEXT,
	distinct_classes INTEGER NOT NULL,
	latency_ms_p50 DOUBLE,
	latency_ms_p95 DOUBLE,
	cost_usd DOUBLE,
	message TEXT NOT NULL,
	fingerprint TEXT NOT NULL,
	input_fingerprint TEXT NOT NULL,
	evidence TEXT NOT NULL,
	failed_checks JSON NOT NULL,
	PRIMARY KEY (run, case_id),
	FOREIGN KEY(run) REFERENCES harness_runs (name)
);
INSERT INTO "harness_results" VALUES('20261225T110949621Z-0dfe2b','a','pipeline','pass',1,1,0,'find_investors','find_investors',1,10.7,10.7,NULL,'','e78261ff6b2115b0','85cd8efe7dcf2d3b','36236047571578f4','[]');
INSERT INTO "harness_results" VALUES('20261225T110949621Z-0dfe2b','b','pipeline','pass',1,1,0,'find_investors','find_investors',1,11.4,11.4,NULL,'','6ca1c28703e2bebd','c148ff688286ee60','b364a2e782de8826','[]');
INSERT INTO "harness_results" VALUES('20261225T110950621Z-3c7956','a','pipeline','pass',1,1,0,'find_investors','find_investors',1,7.5,7.5,NULL,'','e78261ff6b2115b0','85cd8efe7dcf2d3b','251b23475a00de7e','[]');
INSERT INTO "harness_results" VALUES('20261225T110950621Z-3c7956','b','pipeline','fail',1,0,1,'find_investors','find_talent',1,7.4,7.4,NULL,'class_expected: find_talent','6ca1c28703e2bebd','c148ff688286ee60','db456176c3a5146d','["class_expected"]');
INSERT INTO "harness_results" VALUES('20261225T110951841Z-8a7bb8','a','pipeline','pass',1,1,0,'find_investors','find_investors',1,9.2,9.2,NULL,'','e78261ff6b2115b0','85cd8efe7dcf2d3b','1c25db8f71f2af0a','[]');
INSERT INTO "harness_results" VALUES('20261225T110951841Z-8a7bb8','b','pipeline','pass',1,1,0,'find_investors','find_investors',1,8.9,8.9,NULL,'','6ca1c28703e2bebd','c148ff688286ee60','c724f914a25857ce','[]');
CREATE TABLE harness_runs (
	name TEXT NOT NULL,
	started_at DATETIME NOT NULL,
	finished BOOLEAN NOT NULL,
	trials_bytes BIGINT NOT NULL,
	stamp TEXT NOT NULL,
	summary JSON NOT NULL,
	PRIMARY KEY (name)
);
INSERT INTO "harness_runs" VALUES('20261225T110949621Z-0dfe2b','2026-12-25 11:09:49.000000',1,5989,'2102-b45d0e8c1b545e62','{"outcome": "pass", "counts": {"pass": 2, "fail": 0, "error": 0, "skipped": 0, "inconclusive": 0}, "latency_ms": {"p50": 10.7, "p95": 11.4, "p99": 11.4}, "cost_usd": null, "duration_ms": 94.2, "shard": null, "merged": [], "target": "localhost"}');
INSERT INTO "harness_runs" VALUES('20261225T110950621Z-3c7956','2026-12-25 11:09:50.000000',1,5961,'2280-24d4eca0daac4ac1','{"outcome": "fail", "counts": {"pass": 1, "fail": 1, "error": 0, "skipped": 0, "inconclusive": 0}, "latency_ms": {"p50": 7.4, "p95": 7.5, "p99": 7.5}, "cost_usd": null, "duration_ms": 53.4, "shard": null, "merged": [], "target": "localhost"}');
INSERT INTO "harness_runs" VALUES('20261225T110951841Z-8a7bb8','2026-12-25 11:09:51.000000',1,5978,'2087-3ed9d086ee016203','{"outcome": "pass", "counts": {"pass": 2, "fail": 0, "error": 0, "skipped": 0, "inconclusive": 0}, "latency_ms": {"p50": 8.9, "p95": 9.2, "p99": 9.2}, "cost_usd": null, "duration_ms": 59.9, "shard": null, "merged": [], "target": "localhost"}');
CREATE INDEX harness_results_by_case ON harness_results (case_id);
COMMIT;
