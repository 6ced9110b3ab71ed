-- Every change is one call that commits by itself, so a Runner that freezes holds no lock, and a pooler changes nothing.
-- A write that is sent again after its reply was lost gives the same verdict, and does nothing twice.

CREATE FUNCTION from_hex(text) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$ SELECT decode($1, 'hex') $$;
CREATE FUNCTION utf8(text) RETURNS bytea LANGUAGE sql STABLE AS $$ SELECT convert_to($1, 'UTF8') $$;

-- Renews a Runner's lease. False if another process has since started under its name.
CREATE FUNCTION renew(me text, my_session bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE runners SET
        steady_since = CASE WHEN seen + lease / 2 < clock_timestamp() THEN clock_timestamp() ELSE steady_since END,
        seen = clock_timestamp()
    WHERE name = me AND session = my_session;
    RETURN FOUND;
END $$;

-- The only way that an entry is added, so the tree always covers them all. The hashes are those of RFC 6962, stored in
-- post-order: a node follows its right child, and its left child lies one whole subtree before that.
CREATE FUNCTION add_entry(me text, subject text, entry jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    leaf bytea := utf8(entry->>'body');
    earlier bigint := coalesce((SELECT max(position) FROM entries), 0);
    place bigint := coalesce((SELECT max(position) + 1 FROM hashes), 0);
    node bytea := sha256('\x00'::bytea || leaf);
    subtree bigint := 1;
BEGIN
    INSERT INTO entries VALUES (earlier + 1, subject, (entry->>'number')::bigint, leaf, utf8(entry->>'content'), me);
    INSERT INTO hashes VALUES (place, node);
    WHILE earlier % 2 = 1 LOOP
        node := sha256('\x01'::bytea || (SELECT hash FROM hashes WHERE position = place - subtree) || node);
        place := place + 1;
        INSERT INTO hashes VALUES (place, node);
        earlier := earlier / 2;
        subtree := subtree * 2 + 1;
    END LOOP;
END $$;

-- Null if `entry` is the next of its subject. Entries are salted, so an equal one can only be this very write.
CREATE FUNCTION obstacle(subject text, entry jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    wanted bigint := (entry->>'number')::bigint;
    newest bigint := coalesce((SELECT max(number) FROM entries WHERE task = subject), 0);
BEGIN
    IF wanted = newest + 1 THEN
        RETURN NULL;
    ELSIF wanted > newest THEN
        RETURN 'behind';
    ELSIF EXISTS (SELECT FROM entries WHERE task = subject AND number = wanted AND body = utf8(entry->>'body')) THEN
        RETURN 'done';
    END IF;
    RETURN 'conflict';
END $$;

-- Whether a write names an epoch, and the task is no longer this Runner's in that epoch.
CREATE FUNCTION is_fenced(me text, item jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF item->>'epoch' IS NULL THEN
        RETURN false;
    END IF;
    PERFORM FROM tasks WHERE id = item->>'task' AND owner = me AND epoch = (item->>'epoch')::bigint FOR UPDATE;
    RETURN NOT FOUND;
END $$;

CREATE FUNCTION store_details(place bigint, given jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO details
    VALUES (place, given->>'project', given->>'executor', (given->>'created')::bigint, (given->>'cost_usd')::float8,
        (given->>'unapplied')::boolean)
    ON CONFLICT (position) DO UPDATE
    SET executor = excluded.executor, cost_usd = excluded.cost_usd, unapplied = excluded.unapplied;
    DELETE FROM spending WHERE position = place;
    INSERT INTO spending
    SELECT place, executor, input_tokens, cached_tokens, output_tokens, cost_usd
    FROM jsonb_populate_recordset(NULL::spending, given->'spending');
    IF given->>'request' IS NOT NULL THEN
        INSERT INTO requests VALUES (place, given->>'request');
    END IF;
END $$;

CREATE FUNCTION keep_summary(subject text, summary jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO summaries
    SELECT subject, from_hex(summary->>'build'), from_hex(summary->>'checksum'), utf8(summary->>'body')
    WHERE (summary->>'revision')::bigint = (SELECT max(number) FROM entries WHERE task = subject)
    ON CONFLICT (task, build) DO UPDATE SET checksum = excluded.checksum, body = excluded.body;
END $$;

CREATE FUNCTION append_to_task(me text, item jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    subject text := item->>'task';
    verdict text := obstacle(subject, item->'entries'->0);
    place bigint;
    part jsonb;
BEGIN
    IF verdict IS DISTINCT FROM 'done' AND is_fenced(me, item) THEN
        RETURN 'fenced';
    ELSIF verdict IS NOT NULL THEN
        RETURN verdict;
    END IF;
    UPDATE tasks SET
        state = item->>'state', unsettled = (item->>'unsettled')::boolean, needs = item->>'needs',
        wants_slot = wants_slot AND NOT (item->>'is_urgent')::boolean
    WHERE id = subject RETURNING position INTO place;
    IF NOT FOUND THEN
        INSERT INTO tasks (id, code, iteration, key, state, unsettled, workspace, parent, home, owner, epoch, needs)
        VALUES (subject, item->>'code', (item->>'iteration')::bigint, from_hex(item->>'key'), item->>'state',
            (item->>'unsettled')::boolean, from_hex(item->>'workspace'), item->>'parent', me, me, 0, item->>'needs')
        ON CONFLICT (key) DO NOTHING RETURNING position INTO place;
        IF NOT FOUND THEN
            RETURN 'conflict';
        END IF;
    END IF;
    FOR part IN SELECT jsonb_array_elements(item->'entries') LOOP
        PERFORM add_entry(me, subject, part);
    END LOOP;
    IF (item->>'goes_home')::boolean THEN
        UPDATE tasks SET owner = home, epoch = epoch + 1 WHERE id = subject AND owner IS DISTINCT FROM home;
    END IF;
    IF NOT (item->>'holds_folder')::boolean THEN
        DELETE FROM folders WHERE task = subject;
    END IF;
    DELETE FROM summaries WHERE task = subject;
    IF item->>'summary' IS NOT NULL THEN
        PERFORM keep_summary(subject, item->'summary');
    END IF;
    IF item->>'details' IS NOT NULL THEN
        PERFORM store_details(place, item->'details');
    END IF;
    FOR part IN SELECT jsonb_array_elements(item->'charges') LOOP
        INSERT INTO budgets VALUES (from_hex(part->>'link'), (part->>'tokens')::float8, (part->>'cost_usd')::float8)
        ON CONFLICT (link) DO UPDATE
        SET tokens = budgets.tokens + excluded.tokens, cost_usd = budgets.cost_usd + excluded.cost_usd;
    END LOOP;
    RETURN 'done';
END $$;

CREATE FUNCTION append_to_state(me text, item jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    verdict text := obstacle(item->>'subject', item->'entry');
BEGIN
    IF verdict IS NOT NULL THEN
        RETURN verdict;
    END IF;
    IF item->>'key' IS NOT NULL THEN
        INSERT INTO emissions VALUES (item->>'name', from_hex(item->>'key'), (item->'entry'->>'number')::bigint)
        ON CONFLICT DO NOTHING;
        IF NOT FOUND THEN
            RETURN 'conflict';
        END IF;
    END IF;
    PERFORM add_entry(me, item->>'subject', item->'entry');
    RETURN 'done';
END $$;

CREATE FUNCTION delete_tasks(me text, item jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    part jsonb;
    verdict text;
    place bigint;
    used bytea[];
BEGIN
    FOR part IN SELECT jsonb_array_elements(item->'tasks') LOOP
        verdict := obstacle(part->>'task', part->'entry');
        IF verdict IS NOT NULL THEN
            RETURN verdict;
        END IF;
    END LOOP;
    FOR part IN SELECT jsonb_array_elements(item->'tasks') LOOP
        UPDATE entries SET bytes = NULL WHERE task = part->>'task';
        PERFORM add_entry(me, part->>'task', part->'entry');
        UPDATE tasks SET state = 'deleted', unsettled = false, workspace = NULL, needs = NULL
        WHERE id = part->>'task' RETURNING position INTO place;
        UPDATE details SET project = '', unapplied = false WHERE position = place;
        DELETE FROM requests WHERE position = place;
        DELETE FROM unindexed WHERE position = place;
        DELETE FROM summaries WHERE task = part->>'task';
        DELETE FROM folders WHERE task = part->>'task';
        WITH gone AS (DELETE FROM object_users WHERE task = part->>'task' RETURNING digest)
        SELECT array_agg(digest) INTO used FROM gone;
        DELETE FROM objects
        WHERE digest = ANY (used) AND NOT EXISTS (SELECT FROM object_users WHERE object_users.digest = objects.digest);
    END LOOP;
    RETURN 'done';
END $$;

-- Replaces a trigger if it is still as it was read. A null body is no trigger.
CREATE FUNCTION swap_trigger(item jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    stored bytea := (SELECT body FROM triggers WHERE name = item->>'name');
BEGIN
    IF stored IS NOT DISTINCT FROM from_hex(item->>'new') THEN
        RETURN 'done';
    ELSIF stored IS DISTINCT FROM from_hex(item->>'old') THEN
        RETURN 'conflict';
    END IF;
    DELETE FROM triggers WHERE name = item->>'name';
    INSERT INTO triggers SELECT item->>'name', from_hex(item->>'new') WHERE item->>'new' IS NOT NULL;
    PERFORM pg_notify('bid', 'triggers');
    RETURN 'done';
END $$;

-- The task of another Runner that works in or around `wanted`. Equal paths are one folder only if a task says so.
CREATE FUNCTION folder_holder(me text, wanted text, shares boolean) RETURNS text LANGUAGE sql AS $$
    SELECT task FROM folders JOIN tasks ON id = task
    WHERE owner IS DISTINCT FROM me AND (is_shared OR shares) AND (starts_with(path, wanted) OR starts_with(wanted, path))
    LIMIT 1
$$;

CREATE FUNCTION write_one(me text, item jsonb, OUT verdict text, OUT detail text) LANGUAGE plpgsql AS $$
DECLARE
    subject text := item->>'task';
    part jsonb;
    place bigint;
BEGIN
    verdict := 'done';
    CASE item->>'write'
    WHEN 'append' THEN
        verdict := append_to_task(me, item);
    WHEN 'append_to_state' THEN
        verdict := append_to_state(me, item);
    WHEN 'delete' THEN
        verdict := delete_tasks(me, item);
    WHEN 'swap_trigger' THEN
        verdict := swap_trigger(item);
    WHEN 'keep_summaries' THEN
        PERFORM keep_summary(value->>0, value->1) FROM jsonb_array_elements(item->'summaries');
    WHEN 'drop_summary' THEN
        DELETE FROM summaries WHERE task = subject;
    WHEN 'index' THEN
        FOR part IN SELECT jsonb_array_elements(item->'tasks') LOOP
            DELETE FROM unindexed WHERE position = (SELECT position FROM tasks WHERE id = part->>0)
            RETURNING position INTO place;
            IF FOUND AND part->>1 IS NOT NULL THEN
                PERFORM store_details(place, part->1);
            END IF;
        END LOOP;
    WHEN 'hold_folder' THEN
        detail := folder_holder(me, item->>'path', (item->>'is_shared')::boolean);
        IF is_fenced(me, item) THEN
            verdict := 'fenced';
        ELSIF detail IS NULL THEN
            INSERT INTO folders VALUES (subject, item->>'path', (item->>'is_shared')::boolean) ON CONFLICT DO NOTHING;
        END IF;
    WHEN 'release' THEN
        IF NOT is_fenced(me, item) THEN
            UPDATE tasks SET owner = NULL, epoch = epoch + 1, wants_slot = (item->>'wants_slot')::boolean
            WHERE id = subject AND needs IS NOT NULL;
            DELETE FROM folders WHERE task = subject;
            PERFORM pg_notify('bid', 'queue');
        END IF;
    WHEN 'use_objects' THEN
        INSERT INTO object_users SELECT subject, from_hex(value) FROM jsonb_array_elements_text(item->'digests')
        ON CONFLICT DO NOTHING;
        SELECT string_agg(value, ' ') INTO detail FROM jsonb_array_elements_text(item->'digests')
        WHERE NOT EXISTS (SELECT FROM objects WHERE digest = from_hex(value));
    END CASE;
END $$;

-- Makes a Runner's writes in one commit, and gives a verdict for each. A batch that arrives after a later one of the
-- same Runner was given up for lost, and is refused.
CREATE FUNCTION write_all(me text, my_session bigint, my_serial bigint, items jsonb)
RETURNS TABLE (verdict text, detail text) LANGUAGE plpgsql AS $$
DECLARE
    item jsonb;
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    PERFORM FROM store FOR UPDATE;
    UPDATE runners SET serial = my_serial WHERE name = me AND session = my_session AND serial < my_serial;
    IF NOT FOUND THEN
        RETURN QUERY SELECT 'replaced', NULL::text FROM jsonb_array_elements(items);
        RETURN;
    END IF;
    PERFORM renew(me, my_session);
    FOR item IN SELECT jsonb_array_elements(items) LOOP
        SELECT * INTO verdict, detail FROM write_one(me, item);
        RETURN NEXT;
    END LOOP;
    PERFORM pg_notify('bid', 'entries ' || me);
END $$;

-- The tasks that `me` could take. Those of a lapsed Runner are left alone for a while after `me` has itself been out
-- of contact, since the fault may have been the database's.
CREATE FUNCTION available(me text) RETURNS TABLE (place bigint, needs text, wants_slot boolean) LANGUAGE sql STABLE AS $$
    SELECT position, needs, wants_slot FROM tasks WHERE unsettled AND owner IS NULL AND needs IS NOT NULL
    UNION ALL
    SELECT position, needs, false FROM runners lapsed JOIN tasks ON unsettled AND owner = lapsed.name
    WHERE lapsed.name <> me AND lapsed.seen + lapsed.lease < now() AND needs IS NOT NULL AND EXISTS (
        SELECT FROM runners WHERE name = me AND steady_since + lease / 2 < now() AND seen + lease / 2 > now())
$$;

-- Takes the oldest available tasks whose needs are among `met`, and passes over any that another Runner is taking.
CREATE FUNCTION acquire(me text, my_session bigint, met jsonb, for_slots boolean, most bigint)
RETURNS TABLE (task text, task_epoch bigint) LANGUAGE sql AS $$
    WITH offered AS MATERIALIZED (
        SELECT place, epoch AS seen_epoch FROM available(me) JOIN tasks ON position = place
        WHERE met ? available.needs AND available.wants_slot = for_slots
            AND EXISTS (SELECT FROM runners WHERE name = me AND session = my_session AND NOT is_draining)
    ), chosen AS (
        SELECT position FROM tasks JOIN offered ON position = place AND epoch = seen_epoch
        ORDER BY position LIMIT most FOR UPDATE OF tasks SKIP LOCKED
    ), taken AS (
        UPDATE tasks SET owner = me, epoch = epoch + 1 WHERE position IN (SELECT position FROM chosen)
        RETURNING position, id, epoch
    )
    SELECT id, epoch FROM taken ORDER BY position
$$;
