-- Version 1. Whoever runs this owns it all; an agent's role and agentd's own nothing.
CREATE SCHEMA agentctl;
SET LOCAL search_path = agentctl;

CREATE TABLE about (version integer NOT NULL, reader name NOT NULL);

CREATE TABLE agents (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    role name NOT NULL UNIQUE,
    -- The index that this is a copy of, and how far the copy has got.
    origin text NOT NULL DEFAULT '',
    shipped bigint NOT NULL DEFAULT 0,
    erased text NOT NULL DEFAULT '',
    updated text NOT NULL DEFAULT '' CHECK (length(updated) <= 24)
);

-- session_user, since current_user is the owner inside these functions.
CREATE FUNCTION own_agent() RETURNS integer
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = agentctl, pg_temp
AS 'SELECT id FROM agents WHERE role = session_user';

CREATE FUNCTION readable_agents() RETURNS integer[]
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = agentctl, pg_temp
AS 'SELECT array(SELECT id FROM agents, about WHERE session_user IN (role, reader))';

-- An agent writes its own rows, so the checks keep one from spoiling a query of the whole fleet.
CREATE TABLE messages (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    agent integer NOT NULL DEFAULT own_agent() REFERENCES agents ON DELETE CASCADE,
    key bigint NOT NULL,
    digest bigint NOT NULL,
    weight double precision NOT NULL CHECK (weight BETWEEN 0 AND 1),
    timestamp text COLLATE "C" NOT NULL,
    session_id text NOT NULL,
    role text NOT NULL,
    kind text NOT NULL,
    runtime text NOT NULL,
    event_id text NOT NULL,
    lane text NOT NULL,
    cwd text,
    path text NOT NULL,
    line integer,
    tool text,
    is_error boolean NOT NULL,
    text text NOT NULL CHECK (length(text) <= 200000),
    terms tsvector NOT NULL,
    UNIQUE (agent, key)
);
CREATE INDEX ON messages USING gin (terms) WITH (gin_pending_list_limit = 512);
CREATE INDEX ON messages (timestamp);
CREATE INDEX ON messages (agent, timestamp);
-- The planner walks back in time for a common word, and asks GIN for a rare one. It must know which.
ALTER TABLE messages ALTER terms SET STATISTICS 1000;

ALTER TABLE agents ENABLE ROW LEVEL SECURITY;
ALTER TABLE messages ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON agents USING (id = (SELECT own_agent()));
CREATE POLICY own ON messages USING (agent = (SELECT own_agent()));
CREATE POLICY reader ON agents FOR SELECT USING (session_user = (SELECT reader FROM about));
CREATE POLICY reader ON messages FOR SELECT USING (session_user = (SELECT reader FROM about));

-- Under row-level security PostgreSQL will not use GIN, since `@@` is not marked leakproof. So this
-- runs as the owner and keeps to the caller's agents itself. It gives no text: that is fetched
-- under the policies.
CREATE FUNCTION matching(
    among integer[], query tsquery, since text, roles text[], session text, hidden text[], most bigint
) RETURNS TABLE (id bigint, agent integer, digest bigint, weight double precision)
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = agentctl, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off
AS $$
DECLARE
    allowed integer[] := array(SELECT unnest(among) INTERSECT SELECT unnest(readable_agents()));
BEGIN
    RETURN QUERY
    SELECT m.id, m.agent, m.digest, m.weight FROM messages m
    WHERE m.terms @@ query
        -- Only `=` can walk one agent's rows in time. With both, the planner would expect too few.
        AND CASE cardinality(allowed) WHEN 1 THEN m.agent = allowed[1] ELSE m.agent = ANY (allowed) END
        AND (since = '' OR m.timestamp >= since)
        AND (cardinality(roles) = 0 OR m.role = ANY (roles))
        AND (session = '' OR starts_with(lower(m.session_id), session))
        AND m.session_id <> ALL (hidden)
    ORDER BY m.timestamp DESC LIMIT most;
END
$$;
