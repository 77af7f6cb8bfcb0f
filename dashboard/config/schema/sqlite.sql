-- Written by `make schema`, from these migrations. Do not edit it.
-- account.0001_initial
-- account.0002_email_max_length
-- account.0003_alter_emailaddress_create_unique_verified_email
-- account.0004_alter_emailaddress_drop_unique_email
-- account.0005_emailaddress_idx_upper_email
-- account.0006_emailaddress_lower
-- account.0007_emailaddress_idx_email
-- account.0008_emailaddress_unique_primary_email_fixup
-- account.0009_emailaddress_unique_primary_email
-- agent_sessions.0001_initial
-- agent_sessions.0002_guard_log_and_index_text
-- agent_sessions.0003_find_calls_by_id
-- agent_sessions.0004_one_outbox
-- agent_sessions.0005_move_alerts_to_outbox
-- agent_sessions.0006_find_work_by_index
-- agent_sessions.0007_drop_copies_of_content
-- agent_sessions.0008_point_into_the_log
-- agent_sessions.0009_project_again
-- agent_sessions.0010_real_traffic
-- agent_sessions.0011_read_again
-- agent_sessions.0012_last_active
-- agent_sessions.0013_one_import_for_a_drop
-- agent_sessions.0014_gateway
-- agent_sessions.0015_durations_and_versions
-- agent_sessions.0016_calls_and_failures
-- agent_sessions.0017_accepted_risks_and_waste
-- agent_sessions.0018_daily_rollups
-- agent_sessions.0019_find_choices_by_index
-- agent_sessions.0020_names_and_second_factor
-- agent_sessions.0021_alert_routes
-- agent_sessions.0022_second_admin
-- agent_sessions.0023_address_variables
-- agent_sessions.0024_quick_lists
-- agent_sessions.0025_stream_lacks_fingerprints
-- agent_sessions.0026_monthly_rollups
-- agent_sessions.0027_sessions_waiting
-- approvals.0001_initial
-- approvals.0002_facts_and_releases
-- approvals.0003_move_webhook_posts_to_outbox
-- approvals.0004_find_work_by_index
-- approvals.0005_tell_namesakes_apart
-- approvals.0006_check_history_again
-- approvals.0007_gateway
-- approvals.0008_editable_arguments
-- approvals.0009_requester_rule
-- approvals.0010_limits
-- approvals.0011_slack
-- approvals.0012_filter_history_by_index
-- auth.0001_initial
-- auth.0002_alter_permission_name_max_length
-- auth.0003_alter_user_email_max_length
-- auth.0004_alter_user_username_opts
-- auth.0005_alter_user_last_login_null
-- auth.0006_require_contenttypes_0002
-- auth.0007_alter_validators_add_error_messages
-- auth.0008_alter_user_username_max_length
-- auth.0009_alter_user_last_name_max_length
-- auth.0010_alter_group_name_max_length
-- auth.0011_update_proxy_permissions
-- auth.0012_alter_user_first_name_max_length
-- contenttypes.0001_initial
-- contenttypes.0002_remove_content_type_name
-- dashboard.0001_initial
-- dashboard.0002_saved_views
-- dashboard.0003_cache
-- dashboard.0004_find_work_by_index
-- dashboard.0005_lines_with_no_amount
-- dashboard.0006_submissions
-- dashboard.0007_events_in_no_session
-- dashboard.0008_gateway
-- dashboard.0009_triage
-- dashboard.0010_budget_names
-- dashboard.0011_statements
-- mfa.0001_initial
-- mfa.0002_authenticator_timestamps
-- mfa.0003_authenticator_type_uniq
-- sessions.0001_initial
-- socialaccount.0001_initial
-- socialaccount.0002_token_max_lengths
-- socialaccount.0003_extra_data_default_dict
-- socialaccount.0004_app_provider_id_settings
-- socialaccount.0005_socialtoken_nullable_app
-- socialaccount.0006_alter_socialaccount_extra_data

CREATE TABLE "account_emailaddress" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "verified" bool NOT NULL, "primary" bool NOT NULL, "user_id" bigint NOT NULL REFERENCES "agent_sessions_user" ("id") DEFERRABLE INITIALLY DEFERRED, "email" varchar(254) NOT NULL);

CREATE TABLE "account_emailconfirmation" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "created" datetime NOT NULL, "sent" datetime NULL, "key" varchar(64) NOT NULL UNIQUE, "email_address_id" integer NOT NULL REFERENCES "account_emailaddress" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_acceptedrisk" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "rule" varchar(50) NOT NULL, "agent" varchar NOT NULL, "reason" text NOT NULL, "until" date NOT NULL, "ends_at" datetime NOT NULL, "accepted_at" datetime NOT NULL, "accepted_by" varchar(255) NOT NULL, "withdrawn_at" datetime NULL, "withdrawn_by" varchar(255) NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_alias" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "key" varchar NOT NULL, "session_key" varchar NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "by_content" bool NOT NULL, CONSTRAINT "one_session_per_alias" UNIQUE ("project_id", "key"));

CREATE TABLE "agent_sessions_apikey" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(100) NOT NULL, "prefix" varchar(16) NOT NULL, "digest" varchar(64) NOT NULL UNIQUE, "scopes" text NOT NULL CHECK ((JSON_VALID("scopes") OR "scopes" IS NULL)), "created_at" datetime NOT NULL, "last_used_at" datetime NULL, "revoked_at" datetime NULL, "owner_id" bigint NULL REFERENCES "agent_sessions_membership" ("id") DEFERRABLE INITIALLY DEFERRED, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_call" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "tool" varchar NOT NULL, "ending" smallint NOT NULL, "duration_ms" integer NULL, "item_id" bigint NOT NULL REFERENCES "agent_sessions_item" ("id") DEFERRABLE INITIALLY DEFERRED, "task_id" bigint NOT NULL REFERENCES "agent_sessions_task" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_callrollup" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "period_id" bigint NOT NULL, "quarter_hour" integer NOT NULL, "weight" integer NOT NULL, "agent" varchar NOT NULL, "model" varchar NOT NULL, "verdict" varchar NOT NULL, "tool" varchar NOT NULL, "ending" smallint NOT NULL, "durations" BLOB NOT NULL);

CREATE TABLE "agent_sessions_change" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "parts" text NOT NULL CHECK ((JSON_VALID("parts") OR "parts" IS NULL)), "sealed_steps" text NOT NULL, "by" text NOT NULL, "status" varchar(10) NOT NULL, "proposed_at" datetime NOT NULL, "expires_at" datetime NOT NULL, "ended_at" datetime NULL, "ended_by" text NOT NULL, "reason" text NOT NULL, "key_id" bigint NULL REFERENCES "agent_sessions_apikey" ("id") DEFERRABLE INITIALLY DEFERRED, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "proposer_id" bigint NULL REFERENCES "agent_sessions_membership" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_change_approvers" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "change_id" bigint NOT NULL REFERENCES "agent_sessions_change" ("id") DEFERRABLE INITIALLY DEFERRED, "membership_id" bigint NOT NULL REFERENCES "agent_sessions_membership" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_charge" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "kind" varchar(20) NOT NULL, "subject" varchar NOT NULL, "meter" varchar(20) NOT NULL, "quantity" bigint NOT NULL, "amount" bigint NOT NULL, "rate_id" bigint NULL REFERENCES "agent_sessions_rate" ("id") DEFERRABLE INITIALLY DEFERRED, "task_id" bigint NOT NULL REFERENCES "agent_sessions_task" ("id") DEFERRABLE INITIALLY DEFERRED, "percent_off" smallint unsigned NOT NULL CHECK ("percent_off" >= 0));

CREATE TABLE "agent_sessions_chargerollup" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "period_id" bigint NOT NULL, "quarter_hour" integer NOT NULL, "weight" integer NOT NULL, "agent" varchar NOT NULL, "model" varchar NOT NULL, "verdict" varchar NOT NULL, "kind" varchar NOT NULL, "subject" varchar NOT NULL, "meter" varchar NOT NULL, "has_rate" bool NOT NULL, "long_tier" varchar NOT NULL, "ended_on" date NULL, "tasks" integer NOT NULL, "quantity" bigint NOT NULL, "amount" bigint NOT NULL);

CREATE TABLE "agent_sessions_checkpoint" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "size" bigint NOT NULL, "root" BLOB NOT NULL, "note" text NOT NULL, "at" datetime NOT NULL, "copied" bool NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_connection" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "owner" varchar(40) NOT NULL, "lease_until" datetime NULL, "base_url" varchar(500) NOT NULL, "sealed_key" text NOT NULL, "sealed_webhook_secret" text NOT NULL, "since" datetime NULL, "connected_at" datetime NOT NULL, "checked_at" datetime NULL, "problem" varchar(20) NOT NULL, "problem_detail" text NOT NULL, "newest_created_at" bigint NOT NULL, "scan_cursor" varchar(200) NOT NULL, "history_listed" bool NOT NULL, "traces_refused_at" datetime NULL, "last_webhook_at" datetime NULL, "paused_until" real NOT NULL, "stall_announced" bool NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "upstream" varchar(50) NOT NULL, CONSTRAINT "one_connection_per_upstream" UNIQUE ("project_id", "upstream"));

CREATE TABLE "agent_sessions_containeruse" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "key" varchar(200) NOT NULL, "task_id" bigint NOT NULL REFERENCES "agent_sessions_task" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_destination" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(100) NOT NULL, "service" varchar(100) NOT NULL, "sealed_url" text NOT NULL, "last_sent_at" datetime NULL, "failing" bool NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "groups" text NOT NULL CHECK ((JSON_VALID("groups") OR "groups" IS NULL)), "kinds" text NOT NULL CHECK ((JSON_VALID("kinds") OR "kinds" IS NULL)), "url_env" varchar(100) DEFAULT '' NOT NULL);

CREATE TABLE "agent_sessions_errand" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "session_id" varchar(200) NOT NULL, "kind" varchar(20) NOT NULL, "subject" varchar(200) NOT NULL, "details" text NOT NULL CHECK ((JSON_VALID("details") OR "details" IS NULL)), "idempotency_key" char(32) NOT NULL, "status" varchar(20) NOT NULL, "attempts" integer unsigned NOT NULL CHECK ("attempts" >= 0), "due_at" datetime NULL, "problem" text NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_failure" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "quarter_hour" integer NOT NULL, "agent" varchar NOT NULL, "group" varchar(16) NOT NULL, "tool" varchar NOT NULL, "pattern" varchar NOT NULL, "message" varchar NOT NULL, "at" datetime NOT NULL, "item_id" bigint NULL REFERENCES "agent_sessions_item" ("id") DEFERRABLE INITIALLY DEFERRED, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "task_id" bigint NOT NULL REFERENCES "agent_sessions_task" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_failurerollup" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "period_id" bigint NOT NULL, "quarter_hour" integer NOT NULL, "weight" integer NOT NULL, "agent" varchar NOT NULL, "model" varchar NOT NULL, "verdict" varchar NOT NULL, "group" varchar(16) NOT NULL, "first_at" datetime NOT NULL, "last_at" datetime NOT NULL, "tasks" integer NOT NULL, "incomplete_tasks" integer NOT NULL, "total_cost" bigint NOT NULL, "tool" varchar NOT NULL, "pattern" varchar NOT NULL);

CREATE TABLE "agent_sessions_finding" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "rule" varchar(50) NOT NULL, "key" varchar NOT NULL, "severity" varchar(20) NOT NULL, "message" text NOT NULL, "evidence" text NOT NULL, "item_key" varchar NOT NULL, "at" datetime NOT NULL, "acknowledged_at" datetime NULL, "acknowledged_by" varchar(255) NOT NULL, "note" text NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "session_id" bigint NOT NULL REFERENCES "agent_sessions_session" ("id") DEFERRABLE INITIALLY DEFERRED, "cost_complete" bool NOT NULL, "total_cost" bigint NOT NULL, CONSTRAINT "one_finding_per_key" UNIQUE ("session_id", "rule", "key"));

CREATE TABLE "agent_sessions_findingrollup" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "period_id" bigint NOT NULL, "quarter_hour" integer NOT NULL, "weight" integer NOT NULL, "rule" varchar NOT NULL, "severity" varchar NOT NULL, "agent" varchar NOT NULL, "is_acknowledged" bool NOT NULL, "cost_complete" bool NOT NULL, "task_kinds" text NOT NULL, "follows" integer NULL, "sessions" integer NOT NULL, "first_at" datetime NOT NULL, "last_at" datetime NOT NULL, "total_cost" bigint NOT NULL);

CREATE TABLE agent_sessions_fingerprint
                       (value BLOB NOT NULL, session_id bigint NOT NULL, PRIMARY KEY (session_id, value)) WITHOUT ROWID;

CREATE TABLE "agent_sessions_integrity" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "due_at" datetime NOT NULL, "verified_at" datetime NULL, "records" bigint NOT NULL, "fault" text NOT NULL, "signing_fault" text NOT NULL, "copy_problem" text NOT NULL, "project_id" bigint NOT NULL UNIQUE REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "new_verified_at" datetime NULL, "pass_cursors" text NOT NULL CHECK ((JSON_VALID("pass_cursors") OR "pass_cursors" IS NULL)), "pass_records" bigint NOT NULL, "pass_started_at" datetime NULL, "verified_from" datetime NULL, "verified_seals" bigint NOT NULL);

CREATE TABLE "agent_sessions_item" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "key" varchar NOT NULL, "kind" varchar(20) NOT NULL, "title" varchar NOT NULL, "outcome" varchar(20) NOT NULL, "problem" varchar NOT NULL, "action" bigint NULL, "tool" varchar NOT NULL, "call_id" varchar NOT NULL, "seen_at" bigint NOT NULL, "position" bigint NOT NULL, "listed_at" bigint NULL, "output_index" integer NULL, "started_at" datetime NULL, "ended_at" datetime NULL, "duration_ms" integer NULL, "session_id" bigint NOT NULL REFERENCES "agent_sessions_session" ("id") DEFERRABLE INITIALLY DEFERRED, "turn_id" bigint NULL REFERENCES "agent_sessions_turn" ("id") DEFERRABLE INITIALLY DEFERRED, "delta_ranges" text NOT NULL CHECK ((JSON_VALID("delta_ranges") OR "delta_ranges" IS NULL)), "records" text NOT NULL CHECK ((JSON_VALID("records") OR "records" IS NULL)), "slot" bigint NULL, CONSTRAINT "one_item_per_key" UNIQUE ("session_id", "key"));

CREATE TABLE "agent_sessions_label" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar NOT NULL, "value" varchar(512) NOT NULL, "session_id" bigint NOT NULL REFERENCES "agent_sessions_session" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_labelrollup" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "period_id" bigint NOT NULL, "input_tokens" bigint NULL, "cached_tokens" bigint NULL, "output_tokens" bigint NULL, "reasoning_tokens" bigint NULL, "container_minutes" bigint NOT NULL, "token_cost" bigint NOT NULL, "container_cost" bigint NOT NULL, "tool_cost" bigint NOT NULL, "total_cost" bigint NOT NULL, "high_cost" bigint NOT NULL, "cost_complete" bool NOT NULL, "quarter_hour" integer NOT NULL, "weight" integer NOT NULL, "agent" varchar NOT NULL, "model" varchar NOT NULL, "verdict" varchar NOT NULL, "turn_count" integer NOT NULL, "cache_savings" bigint NOT NULL, "delegated_cost" bigint NOT NULL, "minimum_cost" bigint NOT NULL, "name" varchar NOT NULL, "value" varchar NULL);

CREATE TABLE "agent_sessions_link" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "purpose" varchar(20) NOT NULL, "digest" varchar(64) NOT NULL UNIQUE, "username" varchar(150) NOT NULL, "roles" text NOT NULL CHECK ((JSON_VALID("roles") OR "roles" IS NULL)), "expires_at" datetime NOT NULL, "spent_at" datetime NULL, "issuer_id" bigint NULL REFERENCES "agent_sessions_membership" ("id") DEFERRABLE INITIALLY DEFERRED, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "vouched_by" text NOT NULL CHECK ((JSON_VALID("vouched_by") OR "vouched_by" IS NULL)));

CREATE TABLE "agent_sessions_memberalias" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(200) NOT NULL, "removed_at" datetime NULL, "member_id" bigint NOT NULL REFERENCES "agent_sessions_membership" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_membership" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "roles" text NOT NULL CHECK ((JSON_VALID("roles") OR "roles" IS NULL)), "active" bool NOT NULL, "user_id" bigint NOT NULL REFERENCES "agent_sessions_user" ("id") DEFERRABLE INITIALLY DEFERRED, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "email" varchar(200) DEFAULT '' NOT NULL, "slack_id" varchar(40) DEFAULT '' NOT NULL, CONSTRAINT "one_membership_per_project" UNIQUE ("project_id", "user_id"));

CREATE TABLE "agent_sessions_membership_groups" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "membership_id" bigint NOT NULL REFERENCES "agent_sessions_membership" ("id") DEFERRABLE INITIALLY DEFERRED, "reviewergroup_id" bigint NOT NULL REFERENCES "agent_sessions_reviewergroup" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_meteringdue" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "environment_key" varchar NOT NULL, "since" datetime NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_modelchoice" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "at" bigint NOT NULL, "during_turn" bool NOT NULL, "model" varchar NOT NULL, "tier" varchar NOT NULL, "session_id" bigint NOT NULL REFERENCES "agent_sessions_session" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_note" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "key" varchar NOT NULL, "packed_state" BLOB NOT NULL, "kind" varchar(30) NOT NULL, "turn_key" varchar NOT NULL, "task_key" varchar NOT NULL, "call_id" varchar NOT NULL, "at" datetime NOT NULL, "record" bigint NOT NULL, "session_id" bigint NOT NULL REFERENCES "agent_sessions_session" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_note_per_key" UNIQUE ("session_id", "kind", "key"));

CREATE TABLE "agent_sessions_passage" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "records" text NOT NULL CHECK ((JSON_VALID("records") OR "records" IS NULL)), "erased" bool NOT NULL, "session_id" bigint NULL REFERENCES "agent_sessions_session" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_priceedition" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(200) NOT NULL UNIQUE);

CREATE TABLE "agent_sessions_project" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "slug" varchar(50) NOT NULL UNIQUE, "name" varchar(100) NOT NULL, "uid" char(32) NOT NULL UNIQUE, "simulated" bool NOT NULL, "reporting_zone" varchar(100) NOT NULL, "retention_days" integer unsigned NULL CHECK ("retention_days" >= 0), "legal_hold" bool NOT NULL, "finding_settings" text NOT NULL CHECK ((JSON_VALID("finding_settings") OR "finding_settings" IS NULL)), "secret_patterns" text NOT NULL CHECK ((JSON_VALID("secret_patterns") OR "secret_patterns" IS NULL)), "recheck_from" bigint NULL, "requires_second_factor" bool DEFAULT 0 NOT NULL, "second_admin" bool DEFAULT 0 NOT NULL);

CREATE TABLE "agent_sessions_rate" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "subject" varchar NOT NULL, "tier" varchar NOT NULL, "meter" varchar(20) NOT NULL, "starts_on" date NOT NULL, "usd" bigint NOT NULL, "per" integer unsigned NOT NULL CHECK ("per" >= 0), "source" varchar(200) NOT NULL, "above" integer unsigned NOT NULL CHECK ("above" >= 0), "ends_own_price" bool NOT NULL, "project_id" bigint NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_repricingdue" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "session_id" bigint NOT NULL UNIQUE REFERENCES "agent_sessions_session" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_responsemark" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "response_id" varchar NOT NULL, "role" smallint NOT NULL, "value" BLOB NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_mark" UNIQUE ("response_id", "project_id", "role", "value"));

CREATE TABLE "agent_sessions_reviewergroup" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(50) NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_group_per_name" UNIQUE ("project_id", "name"));

CREATE TABLE "agent_sessions_rolledperiod" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "start" integer NOT NULL, "stop" integer NOT NULL, "is_month" bool NOT NULL, "changes" bigint NOT NULL, "changes_added" bigint NOT NULL, CONSTRAINT "one_rolled_period" UNIQUE ("project_id", "start", "is_month"));

CREATE TABLE "agent_sessions_rollupzone" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar NOT NULL, "project_id" bigint NOT NULL UNIQUE REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_seal" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "index" bigint NOT NULL, "stream_name" varchar(255) NOT NULL, "length" integer unsigned NOT NULL CHECK ("length" >= 0), "head" BLOB NOT NULL, "subtrees" BLOB NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_seal_per_index" UNIQUE ("project_id", "index"));

CREATE TABLE "agent_sessions_segment" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "number" integer unsigned NOT NULL CHECK ("number" >= 0), "version" smallint unsigned NOT NULL CHECK ("version" >= 0), "received_at" datetime NOT NULL, "channel" varchar(20) NOT NULL, "actor" varchar(255) NOT NULL, "first_record" bigint unsigned NOT NULL CHECK ("first_record" >= 0), "record_count" integer unsigned NOT NULL CHECK ("record_count" >= 0), "body_digest" BLOB NOT NULL, "hash" BLOB NOT NULL, "salt" BLOB NULL, "body" BLOB NULL, "stream_id" bigint NOT NULL REFERENCES "agent_sessions_stream" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_segment_per_number" UNIQUE ("stream_id", "number"));

CREATE TABLE "agent_sessions_session" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "key" varchar NOT NULL, "packed_state" BLOB NOT NULL, "input_tokens" bigint NULL, "cached_tokens" bigint NULL, "output_tokens" bigint NULL, "reasoning_tokens" bigint NULL, "container_minutes" bigint NOT NULL, "token_cost" bigint NOT NULL, "container_cost" bigint NOT NULL, "tool_cost" bigint NOT NULL, "total_cost" bigint NOT NULL, "high_cost" bigint NOT NULL, "cost_complete" bool NOT NULL, "runtime" varchar(20) NOT NULL, "title" varchar NOT NULL, "status" varchar NOT NULL, "verdict" varchar(30) NOT NULL, "agent" varchar NOT NULL, "model" varchar NOT NULL, "environment_type" varchar NOT NULL, "environment_key" varchar NOT NULL, "started_at" datetime NOT NULL, "last_seen_at" datetime NULL, "provider_clock" bigint NOT NULL, "active_seconds" bigint NOT NULL, "task_count" integer NOT NULL, "item_count" integer NOT NULL, "subagent_count" integer NOT NULL, "service_limit_cents" bigint NULL, "service_spent_cents" bigint NULL, "held" bool NOT NULL, "inherits_erasure" bool NOT NULL, "erased_at" datetime NULL, "merge_fault" text NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "stream_id" bigint NOT NULL UNIQUE REFERENCES "agent_sessions_stream" ("id") DEFERRABLE INITIALLY DEFERRED, "findings_due_at" datetime NULL, "last_active_at" datetime NULL, "instructions_version" varchar NOT NULL, "tools_version" varchar NOT NULL, "skills_version" varchar NOT NULL, "cache_to_compare" bool NOT NULL, "cached_percent" smallint NULL, "could_hit_cache" bool NOT NULL, "usual_cached_percent" smallint NULL, CONSTRAINT "one_session_per_key" UNIQUE ("project_id", "key"));

CREATE TABLE "agent_sessions_sessionrollup" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "period_id" bigint NOT NULL, "quarter_hour" integer NOT NULL, "weight" integer NOT NULL, "agent" varchar NOT NULL, "model" varchar NOT NULL, "verdict" varchar NOT NULL, "counted" bigint NOT NULL, "subsecond" bigint NOT NULL, "tasks" bigint NOT NULL, "tasks_squared" bigint NOT NULL, "ended" bigint NOT NULL, "ended_squared" bigint NOT NULL, "timed" bigint NOT NULL, "timed_squared" bigint NOT NULL, "priced" bigint NOT NULL, "priced_squared" bigint NOT NULL, "cost" real NOT NULL, "cost_squared" real NOT NULL, "cost_by_priced" real NOT NULL);

CREATE TABLE "agent_sessions_skilluse" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar NOT NULL, "version" varchar NOT NULL, "mounted" bool NOT NULL, "used" bool NOT NULL, "task_id" bigint NOT NULL REFERENCES "agent_sessions_task" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_splitsession" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "period_id" bigint NOT NULL, "quarter_hour" integer NOT NULL, "weight" integer NOT NULL, "session" bigint NOT NULL);

CREATE TABLE "agent_sessions_stalemark" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "quarter_hour" integer NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_stream" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(255) NOT NULL, "length" integer unsigned NOT NULL CHECK ("length" >= 0), "record_count" bigint unsigned NOT NULL CHECK ("record_count" >= 0), "head" BLOB NOT NULL, "tails" text NOT NULL CHECK ((JSON_VALID("tails") OR "tails" IS NULL)), "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "sealed_length" integer unsigned NOT NULL CHECK ("sealed_length" >= 0), "histories" text NOT NULL CHECK ((JSON_VALID("histories") OR "histories" IS NULL)), "unprojected_from" bigint unsigned NULL CHECK ("unprojected_from" >= 0), "lacks_fingerprints" bool NOT NULL, CONSTRAINT "one_stream_per_name" UNIQUE ("project_id", "name"));

CREATE TABLE "agent_sessions_subagent" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "key" varchar NOT NULL, "packed_state" BLOB NOT NULL, "name" varchar NOT NULL, "status" varchar NOT NULL, "parent_key" varchar NOT NULL, "opened_at" datetime NULL, "closed_at" datetime NULL, "session_id" bigint NOT NULL REFERENCES "agent_sessions_session" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_subagent_per_key" UNIQUE ("session_id", "key"));

CREATE TABLE "agent_sessions_task" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "input_tokens" bigint NULL, "cached_tokens" bigint NULL, "output_tokens" bigint NULL, "reasoning_tokens" bigint NULL, "container_minutes" bigint NOT NULL, "token_cost" bigint NOT NULL, "container_cost" bigint NOT NULL, "tool_cost" bigint NOT NULL, "total_cost" bigint NOT NULL, "high_cost" bigint NOT NULL, "cost_complete" bool NOT NULL, "key" varchar NOT NULL, "title" varchar NOT NULL, "status" varchar NOT NULL, "verdict" varchar(30) NOT NULL, "reasons" text NOT NULL CHECK ((JSON_VALID("reasons") OR "reasons" IS NULL)), "turn_count" integer NOT NULL, "dated_at" datetime NOT NULL, "started_at" datetime NULL, "ended_at" datetime NULL, "seconds" bigint NOT NULL, "model" varchar NOT NULL, "tier" varchar NOT NULL, "cache_ttl" varchar NOT NULL, "usage_complete" bool NOT NULL, "subagents_added" bool NOT NULL, "usage_by_model" text NOT NULL CHECK ((JSON_VALID("usage_by_model") OR "usage_by_model" IS NULL)), "usage_by_subagent" text NOT NULL CHECK ((JSON_VALID("usage_by_subagent") OR "usage_by_subagent" IS NULL)), "calls" text NOT NULL CHECK ((JSON_VALID("calls") OR "calls" IS NULL)), "requests" text NOT NULL CHECK ((JSON_VALID("requests") OR "requests" IS NULL)), "containers" text NOT NULL CHECK ((JSON_VALID("containers") OR "containers" IS NULL)), "container_shares" text NOT NULL CHECK ((JSON_VALID("container_shares") OR "container_shares" IS NULL)), "erased" bool NOT NULL, "fees" text NOT NULL CHECK ((JSON_VALID("fees") OR "fees" IS NULL)), "checked" bool NOT NULL, "searches" integer NOT NULL, "page_visits" integer NOT NULL, "metered_micros" bigint NULL, "metered_until" datetime NULL, "minimum_minutes" bigint NOT NULL, "cost_notes" text NOT NULL CHECK ((JSON_VALID("cost_notes") OR "cost_notes" IS NULL)), "cost_by_model" text NULL CHECK ((JSON_VALID("cost_by_model") OR "cost_by_model" IS NULL)), "cache_savings" bigint NOT NULL, "delegated_cost" bigint NOT NULL, "minimum_cost" bigint NOT NULL, "quarter_hour" integer NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "session_id" bigint NOT NULL REFERENCES "agent_sessions_session" ("id") DEFERRABLE INITIALLY DEFERRED, "skill_uses" text NOT NULL CHECK ((JSON_VALID("skill_uses") OR "skill_uses" IS NULL)), "extras" text NOT NULL CHECK ((JSON_VALID("extras") OR "extras" IS NULL)), "settled" text NULL CHECK ((JSON_VALID("settled") OR "settled" IS NULL)), "unpriced" text NOT NULL CHECK ((JSON_VALID("unpriced") OR "unpriced" IS NULL)), "key_name" varchar NOT NULL, "duration_ms" bigint NULL, "agent" varchar NOT NULL, CONSTRAINT "one_task_per_key" UNIQUE ("session_id", "key"));

CREATE TABLE "agent_sessions_taskrollup" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "period_id" bigint NOT NULL, "input_tokens" bigint NULL, "cached_tokens" bigint NULL, "output_tokens" bigint NULL, "reasoning_tokens" bigint NULL, "container_minutes" bigint NOT NULL, "token_cost" bigint NOT NULL, "container_cost" bigint NOT NULL, "tool_cost" bigint NOT NULL, "total_cost" bigint NOT NULL, "high_cost" bigint NOT NULL, "cost_complete" bool NOT NULL, "quarter_hour" integer NOT NULL, "weight" integer NOT NULL, "agent" varchar NOT NULL, "model" varchar NOT NULL, "verdict" varchar NOT NULL, "turn_count" integer NOT NULL, "cache_savings" bigint NOT NULL, "delegated_cost" bigint NOT NULL, "minimum_cost" bigint NOT NULL, "most_total_cost" bigint NOT NULL, "most_duration_ms" bigint NULL, "most_input_tokens" bigint NULL, "most_container_minutes" bigint NOT NULL, "uncounted" integer NOT NULL, "unmetered" integer NOT NULL, "delegating" integer NOT NULL, "auto_tier" integer NOT NULL, "page_visits" bigint NOT NULL, "durations" BLOB NOT NULL, "costs" BLOB NOT NULL);

CREATE TABLE "agent_sessions_turn" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "key" varchar NOT NULL, "packed_state" BLOB NOT NULL, "task_key" varchar NOT NULL, "subagent_key" varchar NOT NULL, "traced" bool NOT NULL, "model" varchar NOT NULL, "follows" varchar NOT NULL, "awaits" bool NOT NULL, "named_task" varchar NOT NULL, "streamed" bool NOT NULL, "status" varchar NOT NULL, "dated_at" datetime NOT NULL, "started_at" datetime NULL, "ended_at" datetime NULL, "item_count" integer NOT NULL, "trouble_count" integer NOT NULL, "searches" integer NOT NULL, "page_visits" integer NOT NULL, "calls" text NOT NULL CHECK ((JSON_VALID("calls") OR "calls" IS NULL)), "session_id" bigint NOT NULL REFERENCES "agent_sessions_session" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_turn_per_key" UNIQUE ("key", "session_id"));

CREATE TABLE "agent_sessions_upload" ("id" char(32) NOT NULL PRIMARY KEY, "actor" varchar(255) NOT NULL, "file_name" varchar(200) NOT NULL, "session_id" varchar(200) NOT NULL, "size" bigint NOT NULL, "bytes_read" bigint NOT NULL, "status" varchar(20) NOT NULL, "report" text NOT NULL CHECK ((JSON_VALID("report") OR "report" IS NULL)), "created_at" datetime NOT NULL, "touched_at" datetime NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "other_file_names" text NOT NULL CHECK ((JSON_VALID("other_file_names") OR "other_file_names" IS NULL)));

CREATE TABLE "agent_sessions_user" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "password" varchar(128) NOT NULL, "last_login" datetime NULL, "is_superuser" bool NOT NULL, "username" varchar(150) NOT NULL UNIQUE, "first_name" varchar(150) NOT NULL, "last_name" varchar(150) NOT NULL, "email" varchar(254) NOT NULL, "is_staff" bool NOT NULL, "is_active" bool NOT NULL, "date_joined" datetime NOT NULL, "sign_in_epoch" integer unsigned NOT NULL CHECK ("sign_in_epoch" >= 0));

CREATE TABLE "agent_sessions_user_groups" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "user_id" bigint NOT NULL REFERENCES "agent_sessions_user" ("id") DEFERRABLE INITIALLY DEFERRED, "group_id" integer NOT NULL REFERENCES "auth_group" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_user_user_permissions" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "user_id" bigint NOT NULL REFERENCES "agent_sessions_user" ("id") DEFERRABLE INITIALLY DEFERRED, "permission_id" integer NOT NULL REFERENCES "auth_permission" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "agent_sessions_watch" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "owner" varchar(40) NOT NULL, "lease_until" datetime NULL, "session_id" varchar(200) NOT NULL, "due_at" datetime NULL, "active" bool NOT NULL, "listed_as" varchar(64) NOT NULL, "heard_at" datetime NULL, "progress" text NOT NULL CHECK ((JSON_VALID("progress") OR "progress" IS NULL)), "awaiting" text NOT NULL CHECK ((JSON_VALID("awaiting") OR "awaiting" IS NULL)), "problem" text NOT NULL, "gone_at" datetime NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "upstream" varchar(50) NOT NULL, CONSTRAINT "one_watch_per_session" UNIQUE ("project_id", "session_id"));

CREATE TABLE "approvals_approvalrequest" ("id" varchar(40) NOT NULL PRIMARY KEY, "kind" varchar(20) NOT NULL, "session_id" varchar(200) NOT NULL, "call_id" varchar(200) NOT NULL, "turn_id" varchar(200) NOT NULL, "listed" bool NOT NULL, "item_key" varchar(200) NOT NULL, "tool" varchar(200) NOT NULL, "arguments_json" text NOT NULL, "sealed_arguments" text NOT NULL, "digest" varchar(64) NOT NULL, "masked_digest" varchar(64) NOT NULL, "revision" integer unsigned NOT NULL CHECK ("revision" >= 0), "agent" varchar(200) NOT NULL, "metadata_json" text NOT NULL, "requested_by" varchar(200) NOT NULL, "reason" text NOT NULL, "asker" varchar(255) NOT NULL, "rule" varchar(200) NOT NULL, "approvals_needed" integer unsigned NOT NULL CHECK ("approvals_needed" >= 0), "reviewers" text NOT NULL CHECK ((JSON_VALID("reviewers") OR "reviewers" IS NULL)), "escalate_to" text NOT NULL CHECK ((JSON_VALID("escalate_to") OR "escalate_to" IS NULL)), "escalates_at" datetime NULL, "escalated" bool NOT NULL, "use_within" bigint NOT NULL, "report_within" bigint NOT NULL, "status" varchar(20) NOT NULL, "created_at" datetime NOT NULL, "expires_at" datetime NOT NULL, "approved_at" datetime NULL, "deadline" datetime NULL, "refusal" text NOT NULL, "claim_digest" varchar(64) NOT NULL, "output_json" text NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "policy_id" bigint NULL REFERENCES "approvals_policyversion" ("id") DEFERRABLE INITIALLY DEFERRED, "further_rules" text NOT NULL CHECK ((JSON_VALID("further_rules") OR "further_rules" IS NULL)), "later_askers_json" text NOT NULL, "sealed_text" text NOT NULL, "listed_in" varchar(200) NOT NULL, "fully_evaluated" bool NOT NULL, "response_id" varchar(200) NOT NULL, "showing" varchar(20) NOT NULL, "editable" text NULL CHECK ((JSON_VALID("editable") OR "editable" IS NULL)), "requester_rule" varchar(200) DEFAULT '' NOT NULL, "limits_json" text DEFAULT '[]' NOT NULL, "released_at" datetime NULL, CONSTRAINT "one_request_per_call" UNIQUE ("project_id", "session_id", "call_id", "response_id"));

CREATE TABLE "approvals_blindrestore" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "at" datetime NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "approvals_decision" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "revision" integer unsigned NOT NULL CHECK ("revision" >= 0), "approve" bool NOT NULL, "reason" text NOT NULL, "at" datetime NOT NULL, "member_id" bigint NOT NULL REFERENCES "agent_sessions_membership" ("id") DEFERRABLE INITIALLY DEFERRED, "request_id" varchar(40) NOT NULL REFERENCES "approvals_approvalrequest" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_decision_per_person" UNIQUE ("request_id", "revision", "member_id"));

CREATE TABLE "approvals_edit" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "replaced_json" text NOT NULL, "member_id" bigint NOT NULL REFERENCES "agent_sessions_membership" ("id") DEFERRABLE INITIALLY DEFERRED, "request_id" varchar(40) NOT NULL REFERENCES "approvals_approvalrequest" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "approvals_freeze" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "scope" varchar(20) NOT NULL, "name" varchar(200) NOT NULL, "reason" text NOT NULL, "by" varchar(255) NOT NULL, "at" datetime NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_freeze_per_subject" UNIQUE ("project_id", "scope", "name"));

CREATE TABLE "approvals_meter" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "measure" varchar(32) NOT NULL, "within" bigint NOT NULL, "read_through" datetime NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_meter_per_measure" UNIQUE ("project_id", "measure"));

CREATE TABLE "approvals_policyversion" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "number" integer unsigned NOT NULL CHECK ("number" >= 0), "source" text NOT NULL, "by" varchar(255) NOT NULL, "at" datetime NOT NULL, "checked_through" bigint NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_policy_per_number" UNIQUE ("project_id", "number"));

CREATE TABLE "approvals_release" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "call_id" varchar(200) NOT NULL, "session_id" varchar(200) NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_release_per_call" UNIQUE ("project_id", "call_id", "session_id"));

CREATE TABLE "approvals_slackchannel" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "channel_id" varchar(40) NOT NULL, "name" varchar(100) NOT NULL, "group_id" bigint NULL UNIQUE REFERENCES "agent_sessions_reviewergroup" ("id") DEFERRABLE INITIALLY DEFERRED, "workspace_id" bigint NOT NULL REFERENCES "approvals_slackworkspace" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "approvals_slackpost" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app_id" varchar(40) NOT NULL, "channel_id" varchar(40) NOT NULL, "ts" varchar(40) NOT NULL, "shown" varchar(64) NOT NULL, "erased" bool NOT NULL, "busy_until" datetime NULL, "problem" text NOT NULL, "request_id" varchar(40) NOT NULL REFERENCES "approvals_approvalrequest" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_slack_post_per_channel" UNIQUE ("request_id", "app_id", "channel_id"));

CREATE TABLE "approvals_slackworkspace" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "team_id" varchar(40) NOT NULL, "name" varchar(100) NOT NULL, "app_id" varchar(40) NOT NULL UNIQUE, "sealed_bot_token" text NOT NULL, "sealed_app_token" text NOT NULL, "paused_until" datetime NULL, "heard_at" datetime NULL, "problem" text NOT NULL, "project_id" bigint NOT NULL UNIQUE REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "approvals_tally" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "measure" varchar(32) NOT NULL, "key" varchar(64) NOT NULL, "call" varchar(64) NOT NULL, "session_id" varchar(200) NOT NULL, "amount" text NOT NULL, "state" varchar(10) NOT NULL, "at" datetime NOT NULL, "checked" bool NOT NULL, "erased" bool NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "approvals_webhook" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "url" varchar(2000) NOT NULL, "sealed_secret" text NOT NULL, "project_id" bigint NOT NULL UNIQUE REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "auth_group" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(150) NOT NULL UNIQUE);

CREATE TABLE "auth_group_permissions" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "group_id" integer NOT NULL REFERENCES "auth_group" ("id") DEFERRABLE INITIALLY DEFERRED, "permission_id" integer NOT NULL REFERENCES "auth_permission" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "auth_permission" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "content_type_id" integer NOT NULL REFERENCES "django_content_type" ("id") DEFERRABLE INITIALLY DEFERRED, "codename" varchar(100) NOT NULL, "name" varchar(255) NOT NULL);

CREATE TABLE "dashboard_adjustment" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "month" varchar(7) NOT NULL, "for_month" varchar(7) NOT NULL, "amount" varchar(50) NOT NULL, "incomplete_tasks" integer NOT NULL, "reason" text NOT NULL, "at" datetime NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "dashboard_amendment" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "anchor" varchar(64) NOT NULL, "response_id" varchar(200) NOT NULL, "sealed_patch" text NOT NULL, "created_at" datetime NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_amendment_per_anchor" UNIQUE ("project_id", "anchor"));

CREATE TABLE "dashboard_billedday" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "day" date NOT NULL, "read_at" datetime NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_bill_per_day" UNIQUE ("project_id", "day"));

CREATE TABLE "dashboard_billedline" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "line_item" varchar NOT NULL, "model" varchar NOT NULL, "token_type" varchar NOT NULL, "api_source" varchar NOT NULL, "day_id" bigint NOT NULL REFERENCES "dashboard_billedday" ("id") DEFERRABLE INITIALLY DEFERRED, "amount" bigint NULL);

CREATE TABLE "dashboard_billingkey" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "base_url" varchar(500) NOT NULL, "sealed_key" text NOT NULL, "openai_project_id" varchar(200) NOT NULL, "due_at" datetime NOT NULL, "read_at" datetime NULL, "problem" text NOT NULL, "project_id" bigint NOT NULL UNIQUE REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "dashboard_booked" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "figures" text NOT NULL CHECK ((JSON_VALID("figures") OR "figures" IS NULL)), "last_rate" bigint NOT NULL, "due" bool NOT NULL, "closing_id" bigint NOT NULL UNIQUE REFERENCES "dashboard_closing" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "dashboard_budget" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "limit" bigint NOT NULL, "per" varchar(10) NOT NULL, "filters" text NOT NULL CHECK ((JSON_VALID("filters") OR "filters" IS NULL)), "thresholds" text NOT NULL CHECK ((JSON_VALID("thresholds") OR "thresholds" IS NULL)), "cancels" bool NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, "stops" bool NOT NULL, "name" varchar(100) DEFAULT '' NOT NULL);

CREATE TABLE "dashboard_budgetcheck" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "standing" varchar(300) NOT NULL, "confirmed" bool NOT NULL, "session_id" bigint NOT NULL UNIQUE REFERENCES "agent_sessions_session" ("id") DEFERRABLE INITIALLY DEFERRED, "due" bool NOT NULL);

CREATE TABLE "dashboard_cache" (
    "cache_key" varchar(255) NOT NULL PRIMARY KEY,
    "value" text NOT NULL,
    "expires" datetime NOT NULL
);

CREATE TABLE "dashboard_closing" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "month" varchar(7) NOT NULL, "zone" varchar(100) NOT NULL, "starts_at" datetime NOT NULL, "ends_at" datetime NOT NULL, "figures" text NOT NULL CHECK ((JSON_VALID("figures") OR "figures" IS NULL)), "at" datetime NOT NULL, "by" varchar(255) NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_closing_per_month" UNIQUE ("project_id", "month"));

CREATE TABLE "dashboard_crossing" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "subject" varchar(410) NOT NULL, "threshold" integer unsigned NOT NULL CHECK ("threshold" >= 0), "at" datetime NOT NULL, "budget_id" bigint NOT NULL REFERENCES "dashboard_budget" ("id") DEFERRABLE INITIALLY DEFERRED, "message" text NOT NULL, CONSTRAINT "one_alert_per_threshold" UNIQUE ("budget_id", "subject", "threshold"));

CREATE TABLE "dashboard_gatewayprocess" ("id" varchar(32) NOT NULL PRIMARY KEY, "heard_at" datetime NOT NULL);

CREATE TABLE "dashboard_heldreply" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "fingerprint" varchar(64) NOT NULL, "response_id" varchar(200) NOT NULL, "sealed_progress" text NOT NULL, "holder" varchar(32) NOT NULL, "process_id" varchar(32) NOT NULL, "left_at" datetime NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "dashboard_report" ("id" varchar(40) NOT NULL PRIMARY KEY, "actor" varchar(255) NOT NULL, "format" varchar(10) NOT NULL, "scope" text NOT NULL CHECK ((JSON_VALID("scope") OR "scope" IS NULL)), "status" varchar(20) NOT NULL, "attempt" integer unsigned NOT NULL CHECK ("attempt" >= 0), "stage" varchar(50) NOT NULL, "done" bigint NOT NULL, "total" bigint NOT NULL, "created_at" datetime NOT NULL, "touched_at" datetime NOT NULL, "problem" text NOT NULL, "counts" text NOT NULL CHECK ((JSON_VALID("counts") OR "counts" IS NULL)), "checkpoint" text NOT NULL, "checkpoint_size" bigint NULL, "size" bigint NULL, "sha256" varchar(64) NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "dashboard_reportedsession" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "key" varchar(200) NOT NULL, "report_id" varchar(40) NOT NULL REFERENCES "dashboard_report" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "dashboard_reservation" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "period" date NULL, "amount" bigint NOT NULL, "request_id" varchar(32) NOT NULL, "response_id" varchar(200) NOT NULL, "has_reply" bool NOT NULL, "session_id" varchar(200) NOT NULL, "since" datetime NULL, "budget_id" bigint NOT NULL REFERENCES "dashboard_budget" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE TABLE "dashboard_savedview" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "section" varchar(20) NOT NULL, "route" varchar(20) NOT NULL, "name" varchar(40) NOT NULL, "query" varchar(2000) NOT NULL, "shared" bool NOT NULL, "moving_since" date NULL, "owner_id" bigint NOT NULL REFERENCES "agent_sessions_membership" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_view_per_name" UNIQUE ("owner_id", "section", "name"));

CREATE TABLE "dashboard_submission" ("id" varchar(64) NOT NULL PRIMARY KEY, "started_at" datetime NOT NULL, "finished_at" datetime NULL, "sealed_reply" text NULL);

CREATE TABLE "dashboard_triage" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "group" varchar(16) NOT NULL, "resolved_at" datetime NULL, "resolved_by" varchar(255) NOT NULL, "resolved_through" datetime NULL, "alerted_at" datetime NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_triage_per_group" UNIQUE ("project_id", "group"));

CREATE TABLE "dashboard_upstream" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(50) NOT NULL, "base_url" varchar(500) NOT NULL, "sealed_key" text NOT NULL, "created_at" datetime NOT NULL, "project_id" bigint NOT NULL REFERENCES "agent_sessions_project" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_upstream_per_name" UNIQUE ("project_id", "name"));

CREATE TABLE "django_content_type" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app_label" varchar(100) NOT NULL, "model" varchar(100) NOT NULL);

CREATE TABLE "django_session" ("session_key" varchar(40) NOT NULL PRIMARY KEY, "session_data" text NOT NULL, "expire_date" datetime NOT NULL);

CREATE TABLE "mfa_authenticator" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "type" varchar(20) NOT NULL, "data" text NOT NULL CHECK ((JSON_VALID("data") OR "data" IS NULL)), "user_id" bigint NOT NULL REFERENCES "agent_sessions_user" ("id") DEFERRABLE INITIALLY DEFERRED, "created_at" datetime NOT NULL, "last_used_at" datetime NULL);

CREATE VIRTUAL TABLE passage_index USING fts5(words, content='', columnsize=0, tokenize='ascii');

CREATE TABLE "socialaccount_socialaccount" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "provider" varchar(200) NOT NULL, "uid" varchar(191) NOT NULL, "last_login" datetime NOT NULL, "date_joined" datetime NOT NULL, "user_id" bigint NOT NULL REFERENCES "agent_sessions_user" ("id") DEFERRABLE INITIALLY DEFERRED, "extra_data" text NOT NULL CHECK ((JSON_VALID("extra_data") OR "extra_data" IS NULL)));

CREATE TABLE "socialaccount_socialapp" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "provider" varchar(30) NOT NULL, "name" varchar(40) NOT NULL, "client_id" varchar(191) NOT NULL, "secret" varchar(191) NOT NULL, "key" varchar(191) NOT NULL, "provider_id" varchar(200) NOT NULL, "settings" text NOT NULL CHECK ((JSON_VALID("settings") OR "settings" IS NULL)));

CREATE TABLE "socialaccount_socialtoken" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "token" text NOT NULL, "token_secret" text NOT NULL, "expires_at" datetime NULL, "account_id" integer NOT NULL REFERENCES "socialaccount_socialaccount" ("id") DEFERRABLE INITIALLY DEFERRED, "app_id" integer NULL REFERENCES "socialaccount_socialapp" ("id") DEFERRABLE INITIALLY DEFERRED);

CREATE INDEX "account_emailaddress_email_03be32b2" ON "account_emailaddress" ("email");

CREATE INDEX "account_emailaddress_user_id_2c513194" ON "account_emailaddress" ("user_id");

CREATE UNIQUE INDEX "account_emailaddress_user_id_email_987c8728_uniq" ON "account_emailaddress" ("user_id", "email");

CREATE UNIQUE INDEX "unique_primary_email" ON "account_emailaddress" ("user_id", "primary") WHERE "primary";

CREATE UNIQUE INDEX "unique_verified_email" ON "account_emailaddress" ("email") WHERE "verified";

CREATE INDEX "account_emailconfirmation_email_address_id_5b7f8c58" ON "account_emailconfirmation" ("email_address_id");

CREATE INDEX "agent_sessions_acceptedrisk_project_id_3487ef4f" ON "agent_sessions_acceptedrisk" ("project_id");

CREATE INDEX "aliases_by_session" ON "agent_sessions_alias" ("project_id", "session_key");

CREATE INDEX "content_joins" ON "agent_sessions_alias" ("project_id", "session_key") WHERE "by_content";

CREATE INDEX "agent_sessions_apikey_owner_id_70b4fcff" ON "agent_sessions_apikey" ("owner_id");

CREATE INDEX "agent_sessions_apikey_project_id_19fdee9d" ON "agent_sessions_apikey" ("project_id");

CREATE INDEX "agent_sessions_call_item_id_05ef625f" ON "agent_sessions_call" ("item_id");

CREATE INDEX "calls_by_task" ON "agent_sessions_call" ("task_id", "tool", "ending", "duration_ms");

CREATE INDEX "callrollup_by_period" ON "agent_sessions_callrollup" ("period_id");

CREATE INDEX "agent_sessions_change_key_id_a2d23b25" ON "agent_sessions_change" ("key_id");

CREATE INDEX "agent_sessions_change_project_id_d1a93a7c" ON "agent_sessions_change" ("project_id");

CREATE INDEX "agent_sessions_change_proposer_id_f4f44ff6" ON "agent_sessions_change" ("proposer_id");

CREATE INDEX "changes_by_expiry" ON "agent_sessions_change" ("status", "expires_at");

CREATE INDEX "agent_sessions_change_approvers_change_id_dfd3866d" ON "agent_sessions_change_approvers" ("change_id");

CREATE UNIQUE INDEX "agent_sessions_change_approvers_change_id_membership_id_28019426_uniq" ON "agent_sessions_change_approvers" ("change_id", "membership_id");

CREATE INDEX "agent_sessions_change_approvers_membership_id_f23e61cd" ON "agent_sessions_change_approvers" ("membership_id");

CREATE INDEX "agent_sessions_charge_task_id_9311aae1" ON "agent_sessions_charge" ("task_id");

CREATE INDEX "chargerollup_by_period" ON "agent_sessions_chargerollup" ("period_id");

CREATE INDEX "checkpoints_in_order" ON "agent_sessions_checkpoint" ("project_id", "id");

CREATE INDEX "agent_sessions_connection_owner_fde17cb0" ON "agent_sessions_connection" ("owner");

CREATE INDEX "agent_sessions_containeruse_key_4cbd2612" ON "agent_sessions_containeruse" ("key");

CREATE INDEX "agent_sessions_containeruse_task_id_d19f1540" ON "agent_sessions_containeruse" ("task_id");

CREATE INDEX "agent_sessions_destination_project_id_95c67fc7" ON "agent_sessions_destination" ("project_id");

CREATE INDEX "agent_sessions_errand_due_at_2b69990f" ON "agent_sessions_errand" ("due_at");

CREATE INDEX "failed_messages" ON "agent_sessions_errand" ("kind", "status") WHERE "status" = 'failed';

CREATE INDEX "messages_by_subject" ON "agent_sessions_errand" ("project_id", "session_id", "kind", "subject");

CREATE UNIQUE INDEX "one_message_per_subject" ON "agent_sessions_errand" ("project_id", "session_id", "kind", "subject") WHERE NOT ("session_id" = '');

CREATE INDEX "agent_sessions_failure_item_id_54893117" ON "agent_sessions_failure" ("item_id");

CREATE INDEX "agent_sessions_failure_task_id_8bc32eb8" ON "agent_sessions_failure" ("task_id");

CREATE INDEX "failures_by_group" ON "agent_sessions_failure" ("project_id", "group", "at", "quarter_hour", "agent", "task_id");

CREATE INDEX "failurerollup_by_period" ON "agent_sessions_failurerollup" ("period_id", "group");

CREATE INDEX "findings_by_time" ON "agent_sessions_finding" ("project_id", "at", "rule", "acknowledged_at");

CREATE INDEX "findingrollup_by_period" ON "agent_sessions_findingrollup" ("period_id");

CREATE INDEX "agent_sessions_item_turn_id_3a7ab654" ON "agent_sessions_item" ("turn_id");

CREATE INDEX "items_by_call" ON "agent_sessions_item" ("call_id", "session_id") WHERE NOT ("call_id" = '');

CREATE INDEX "labels_by_session" ON "agent_sessions_label" ("session_id", "name", "value");

CREATE INDEX "labels_by_value" ON "agent_sessions_label" ("name", "value");

CREATE INDEX "labelrollup_by_period" ON "agent_sessions_labelrollup" ("period_id", "name", "value");

CREATE INDEX "agent_sessions_link_issuer_id_002ca689" ON "agent_sessions_link" ("issuer_id");

CREATE INDEX "agent_sessions_link_project_id_03744f1a" ON "agent_sessions_link" ("project_id");

CREATE INDEX "agent_sessions_memberalias_member_id_ef4f0125" ON "agent_sessions_memberalias" ("member_id");

CREATE INDEX "agent_sessions_membership_project_id_29fbbb38" ON "agent_sessions_membership" ("project_id");

CREATE INDEX "agent_sessions_membership_user_id_fa7b21cd" ON "agent_sessions_membership" ("user_id");

CREATE UNIQUE INDEX "one_member_per_slack_id" ON "agent_sessions_membership" ("project_id", "slack_id") WHERE NOT ("slack_id" = '');

CREATE INDEX "agent_sessions_membership_groups_membership_id_0552ecb2" ON "agent_sessions_membership_groups" ("membership_id");

CREATE UNIQUE INDEX "agent_sessions_membership_groups_membership_id_reviewergroup_id_d4daaa1b_uniq" ON "agent_sessions_membership_groups" ("membership_id", "reviewergroup_id");

CREATE INDEX "agent_sessions_membership_groups_reviewergroup_id_3d6c29dc" ON "agent_sessions_membership_groups" ("reviewergroup_id");

CREATE INDEX "agent_sessions_meteringdue_project_id_9edd5110" ON "agent_sessions_meteringdue" ("project_id");

CREATE INDEX "agent_sessions_modelchoice_session_id_d862e476" ON "agent_sessions_modelchoice" ("session_id");

CREATE INDEX "approval_notes_by_call" ON "agent_sessions_note" ("call_id") WHERE "kind" = 'approval';

CREATE INDEX "budget_notes" ON "agent_sessions_note" ("at") WHERE "kind" = 'budget';

CREATE INDEX "agent_sessions_passage_session_id_df0732f9" ON "agent_sessions_passage" ("session_id");

CREATE INDEX "agent_sessions_rate_project_id_090277f3" ON "agent_sessions_rate" ("project_id");

CREATE UNIQUE INDEX "one_rate_per_day" ON "agent_sessions_rate" ("subject", "tier", "meter", "starts_on") WHERE "project_id" IS NULL;

CREATE INDEX "marks_by_value" ON "agent_sessions_responsemark" ("value", "role");

CREATE INDEX "agent_sessions_reviewergroup_name_4c23a19f" ON "agent_sessions_reviewergroup" ("name");

CREATE INDEX "agent_sessions_reviewergroup_project_id_913f1422" ON "agent_sessions_reviewergroup" ("project_id");

CREATE INDEX "months_due" ON "agent_sessions_rolledperiod" ("start") WHERE "changes" > ("changes_added");

CREATE INDEX "seals_by_stream" ON "agent_sessions_seal" ("project_id", "stream_name", "length");

CREATE INDEX "segments_by_record" ON "agent_sessions_segment" ("stream_id", "first_record");

CREATE TRIGGER segment_not_changed BEFORE UPDATE ON agent_sessions_segment
            WHEN NEW.body IS NOT NULL OR NEW.salt IS NOT NULL OR (NEW.id, NEW.stream_id, NEW.number, NEW.version, NEW.received_at, NEW.channel, NEW.actor, NEW.first_record, NEW.record_count, NEW.body_digest, NEW.hash) IS NOT (OLD.id, OLD.stream_id, OLD.number, OLD.version, OLD.received_at, OLD.channel, OLD.actor, OLD.first_record, OLD.record_count, OLD.body_digest, OLD.hash)
            BEGIN SELECT RAISE(ABORT, 'The Watchbill log is append-only.'); END;

CREATE TRIGGER segment_not_deleted BEFORE DELETE ON agent_sessions_segment
            BEGIN SELECT RAISE(ABORT, 'The Watchbill log is append-only.'); END;

CREATE TRIGGER segment_not_replaced BEFORE INSERT ON agent_sessions_segment
            WHEN EXISTS (SELECT 1 FROM agent_sessions_segment
                         WHERE id = NEW.id OR (stream_id = NEW.stream_id AND number = NEW.number))
            BEGIN SELECT RAISE(ABORT, 'The Watchbill log is append-only.'); END;

CREATE INDEX "caches_to_compare" ON "agent_sessions_session" ("project_id", "agent", "model", "started_at") WHERE "cache_to_compare";

CREATE INDEX "findings_due" ON "agent_sessions_session" ("findings_due_at") WHERE "findings_due_at" IS NOT NULL;

CREATE INDEX "plumbing_traces" ON "agent_sessions_session" ("project_id", "runtime", "task_count") WHERE ("runtime" = 'opentelemetry' AND "task_count" = 0);

CREATE INDEX "session_versions" ON "agent_sessions_session" ("project_id", "agent", "started_at", "id", "model", "instructions_version", "tools_version", "skills_version");

CREATE INDEX "sessions_by_activity" ON "agent_sessions_session" ("project_id", "last_active_at", "agent", "id");

CREATE INDEX "sessions_by_environment" ON "agent_sessions_session" ("project_id", "environment_key");

CREATE INDEX "sessions_by_environment_type" ON "agent_sessions_session" ("project_id", "environment_type");

CREATE INDEX "sessions_by_last_record" ON "agent_sessions_session" ("project_id", "last_seen_at") WHERE ("erased_at" IS NULL AND NOT "held" AND "last_seen_at" IS NOT NULL);

CREATE INDEX "sessions_by_model" ON "agent_sessions_session" ("project_id", "model", "started_at", "id", "agent");

CREATE INDEX "sessions_by_start" ON "agent_sessions_session" ("project_id", "started_at", "id", "runtime", "environment_type", "task_count", "total_cost", "active_seconds");

CREATE INDEX "sessions_by_verdict" ON "agent_sessions_session" ("project_id", "verdict", "started_at", "id", "agent", "model");

CREATE INDEX "sessions_to_erase" ON "agent_sessions_session" ("project_id") WHERE ("erased_at" IS NULL AND "inherits_erasure");

CREATE INDEX "sessions_waiting" ON "agent_sessions_session" ("project_id", "last_seen_at") WHERE "status" = 'requires_action';

CREATE INDEX "sessions_with_a_limit" ON "agent_sessions_session" ("project_id", "started_at") WHERE "service_limit_cents" IS NOT NULL;

CREATE INDEX "sessionrollup_by_period" ON "agent_sessions_sessionrollup" ("period_id");

CREATE INDEX "agent_sessions_skilluse_task_id_297fa81d" ON "agent_sessions_skilluse" ("task_id");

CREATE INDEX "splitsession_by_period" ON "agent_sessions_splitsession" ("period_id");

CREATE INDEX "stale_marks" ON "agent_sessions_stalemark" ("project_id", "quarter_hour");

CREATE INDEX "streams_behind" ON "agent_sessions_stream" ("project_id") WHERE "unprojected_from" IS NOT NULL;

CREATE INDEX "streams_to_seal" ON "agent_sessions_stream" ("project_id", "id") WHERE "length" > ("sealed_length");

CREATE INDEX "task_spending" ON "agent_sessions_task" ("project_id", "quarter_hour", "session_id", "agent", "verdict", "model", "turn_count", "cost_complete", "input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens", "container_minutes", "token_cost", "container_cost", "tool_cost", "total_cost", "high_cost", "cache_savings", "delegated_cost", "minimum_cost", "duration_ms");

CREATE INDEX "tasks_by_day" ON "agent_sessions_task" ("project_id", "dated_at");

CREATE INDEX "tasks_in_order" ON "agent_sessions_task" ("session_id", "dated_at");

CREATE INDEX "tasks_of_several_models" ON "agent_sessions_task" ("project_id", "quarter_hour") WHERE "cost_by_model" IS NOT NULL;

CREATE INDEX "taskrollup_by_period" ON "agent_sessions_taskrollup" ("period_id");

CREATE INDEX "turns_by_task" ON "agent_sessions_turn" ("session_id", "task_key");

CREATE INDEX "turns_in_order" ON "agent_sessions_turn" ("session_id", "dated_at");

CREATE INDEX "agent_sessions_upload_project_id_71bb9405" ON "agent_sessions_upload" ("project_id");

CREATE INDEX "uploads_by_status" ON "agent_sessions_upload" ("status");

CREATE INDEX "agent_sessions_user_groups_group_id_30fe0b0b" ON "agent_sessions_user_groups" ("group_id");

CREATE INDEX "agent_sessions_user_groups_user_id_6b5600b0" ON "agent_sessions_user_groups" ("user_id");

CREATE UNIQUE INDEX "agent_sessions_user_groups_user_id_group_id_a7731956_uniq" ON "agent_sessions_user_groups" ("user_id", "group_id");

CREATE INDEX "agent_sessions_user_user_permissions_permission_id_b1393efc" ON "agent_sessions_user_user_permissions" ("permission_id");

CREATE INDEX "agent_sessions_user_user_permissions_user_id_906e8ac0" ON "agent_sessions_user_user_permissions" ("user_id");

CREATE UNIQUE INDEX "agent_sessions_user_user_permissions_user_id_permission_id_f24f6ced_uniq" ON "agent_sessions_user_user_permissions" ("user_id", "permission_id");

CREATE INDEX "agent_sessions_watch_due_at_95f5c617" ON "agent_sessions_watch" ("due_at");

CREATE INDEX "agent_sessions_watch_owner_0e8fd1fd" ON "agent_sessions_watch" ("owner");

CREATE INDEX "approvals_approvalrequest_deadline_e7ed6a95" ON "approvals_approvalrequest" ("deadline");

CREATE INDEX "approvals_approvalrequest_escalates_at_d8bdf081" ON "approvals_approvalrequest" ("escalates_at");

CREATE INDEX "approvals_approvalrequest_policy_id_b7a239c4" ON "approvals_approvalrequest" ("policy_id");

CREATE INDEX "requests_asked_again" ON "approvals_approvalrequest" ("project_id") WHERE NOT ("later_askers_json" = '[]');

CREATE INDEX "requests_by_age" ON "approvals_approvalrequest" ("project_id", "created_at");

CREATE INDEX "requests_by_agent" ON "approvals_approvalrequest" ("project_id", "agent", "created_at");

CREATE INDEX "requests_by_arguments" ON "approvals_approvalrequest" ("digest", "created_at");

CREATE INDEX "requests_by_call" ON "approvals_approvalrequest" ("project_id", "call_id");

CREATE INDEX "requests_by_release" ON "approvals_approvalrequest" ("project_id", "released_at");

CREATE INDEX "requests_by_rule" ON "approvals_approvalrequest" ("project_id", "rule", "created_at");

CREATE INDEX "requests_by_status" ON "approvals_approvalrequest" ("project_id", "status");

CREATE INDEX "requests_by_tool" ON "approvals_approvalrequest" ("project_id", "tool", "created_at");

CREATE INDEX "approvals_blindrestore_project_id_8307bf35" ON "approvals_blindrestore" ("project_id");

CREATE INDEX "approvals_decision_member_id_4fd82fb1" ON "approvals_decision" ("member_id");

CREATE INDEX "approvals_edit_member_id_90f9c4d2" ON "approvals_edit" ("member_id");

CREATE INDEX "approvals_edit_request_id_6c3fa1bb" ON "approvals_edit" ("request_id");

CREATE INDEX "policies_to_check" ON "approvals_policyversion" ("id") WHERE "checked_through" IS NOT NULL;

CREATE INDEX "approvals_slackchannel_workspace_id_f3c73047" ON "approvals_slackchannel" ("workspace_id");

CREATE INDEX "slack_posts_behind" ON "approvals_slackpost" ("app_id") WHERE NOT ("problem" = '');

CREATE INDEX "approvals_tally_call_d7a64f7b" ON "approvals_tally" ("call");

CREATE INDEX "tallies_by_age" ON "approvals_tally" ("project_id", "measure", "at");

CREATE INDEX "tallies_by_key" ON "approvals_tally" ("project_id", "key", "at");

CREATE INDEX "tallies_unasked" ON "approvals_tally" ("session_id") WHERE "state" = 'unasked';

CREATE INDEX "auth_group_permissions_group_id_b120cbf9" ON "auth_group_permissions" ("group_id");

CREATE UNIQUE INDEX "auth_group_permissions_group_id_permission_id_0cd325b0_uniq" ON "auth_group_permissions" ("group_id", "permission_id");

CREATE INDEX "auth_group_permissions_permission_id_84c5c92e" ON "auth_group_permissions" ("permission_id");

CREATE INDEX "auth_permission_content_type_id_2f476e4b" ON "auth_permission" ("content_type_id");

CREATE UNIQUE INDEX "auth_permission_content_type_id_codename_01ab375a_uniq" ON "auth_permission" ("content_type_id", "codename");

CREATE INDEX "adjustments_by_month" ON "dashboard_adjustment" ("project_id", "month");

CREATE INDEX "dashboard_amendment_response_id_7e51c73e" ON "dashboard_amendment" ("response_id");

CREATE INDEX "dashboard_billedline_day_id_0b576c0b" ON "dashboard_billedline" ("day_id");

CREATE INDEX "months_to_compare" ON "dashboard_booked" ("closing_id") WHERE "due";

CREATE INDEX "dashboard_budget_project_id_54f8ad99" ON "dashboard_budget" ("project_id");

CREATE INDEX "budget_checks_due" ON "dashboard_budgetcheck" ("session_id") WHERE "due";

CREATE INDEX "dashboard_cache_expires" ON "dashboard_cache" ("expires");

CREATE INDEX "dashboard_heldreply_fingerprint_eb0ce890" ON "dashboard_heldreply" ("fingerprint");

CREATE INDEX "dashboard_heldreply_project_id_43ba4ddb" ON "dashboard_heldreply" ("project_id");

CREATE INDEX "dashboard_report_project_id_96d99eb5" ON "dashboard_report" ("project_id");

CREATE INDEX "dashboard_report_status_c816490c" ON "dashboard_report" ("status");

CREATE INDEX "dashboard_reportedsession_key_691fc4b4" ON "dashboard_reportedsession" ("key");

CREATE INDEX "dashboard_reportedsession_report_id_b9a2c453" ON "dashboard_reportedsession" ("report_id");

CREATE INDEX "dashboard_reservation_request_id_70d5e144" ON "dashboard_reservation" ("request_id");

CREATE INDEX "reservations_by_period" ON "dashboard_reservation" ("budget_id", "period");

CREATE INDEX "dashboard_submission_started_at_f60843db" ON "dashboard_submission" ("started_at");

CREATE INDEX "replies_kept" ON "dashboard_submission" ("finished_at") WHERE "sealed_reply" IS NOT NULL;

CREATE UNIQUE INDEX "django_content_type_app_label_model_76bd3d3b_uniq" ON "django_content_type" ("app_label", "model");

CREATE INDEX "django_session_expire_date_a5c62663" ON "django_session" ("expire_date");

CREATE INDEX "mfa_authenticator_user_id_0c3a50c0" ON "mfa_authenticator" ("user_id");

CREATE UNIQUE INDEX "unique_authenticator_type" ON "mfa_authenticator" ("user_id", "type") WHERE "type" IN ('totp', 'recovery_codes');

CREATE UNIQUE INDEX "socialaccount_socialaccount_provider_uid_fc810c6e_uniq" ON "socialaccount_socialaccount" ("provider", "uid");

CREATE INDEX "socialaccount_socialaccount_user_id_8146e70c" ON "socialaccount_socialaccount" ("user_id");

CREATE INDEX "socialaccount_socialtoken_account_id_951f210e" ON "socialaccount_socialtoken" ("account_id");

CREATE INDEX "socialaccount_socialtoken_app_id_636a42d7" ON "socialaccount_socialtoken" ("app_id");

CREATE UNIQUE INDEX "socialaccount_socialtoken_app_id_account_id_fca4e0ac_uniq" ON "socialaccount_socialtoken" ("app_id", "account_id");
