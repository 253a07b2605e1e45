"""From format 1: what is known of each call beyond its outcome, filled in from the events."""

_COLUMNS = (
    # The number of the event that holds its prompt, and the start of the step's own words in it.
    "ALTER TABLE calls ADD COLUMN asked INTEGER",
    "ALTER TABLE calls ADD COLUMN task TEXT",
    # 1, 0 or unknown: what a guard's judge said of the answer.
    "ALTER TABLE calls ADD COLUMN verdict INTEGER",
)

_FROM_EVENTS = (
    """CREATE TEMP TABLE starts AS
        SELECT number, run, json_extract(event, '$.key') AS key,
            json_extract(event, '$.time') AS time
        FROM events WHERE event LIKE '{"event":"StepStarted"%'""",
    "CREATE INDEX temp.starts_by_step ON starts (run, key)",
    """UPDATE calls SET asked = (
        SELECT max(number) FROM starts WHERE run = calls.run AND key = calls.key AND time <= ended
    ) WHERE purpose = 'agent'""",
    "DROP TABLE starts",
    """UPDATE calls SET task = (
        SELECT substr(iif(
            prompt LIKE 'Results of the earlier steps of this workflow:%',
            substr(prompt, instr(prompt, char(10, 10) || 'Your task:' || char(10)) + 13),
            prompt
        ), 1, 400)
        FROM (SELECT json_extract(event, '$.prompt') AS prompt FROM events WHERE number = asked)
    ) WHERE asked IS NOT NULL""",
    "UPDATE calls SET task = NULL WHERE task LIKE 'Carry out your role as your instructions%'",
    """CREATE TEMP TABLE verdicts AS
        SELECT number, run, substr(key, 1, instr(key, '+') - 1) AS key, time, passed FROM (
            SELECT number, run, json_extract(event, '$.key') AS key,
                json_extract(event, '$.time') AS time,
                iif(
                    json_extract(event, '$.judgement.trusted'),
                    json_extract(event, '$.judgement.choice') = 0,
                    json_extract(event, '$.reply.text') = 'PASSED'
                ) AS passed
            FROM events WHERE event LIKE '%+verdict%'
        ) WHERE key LIKE '%+verdict%' AND passed IS NOT NULL""",
    "CREATE INDEX temp.verdicts_by_step ON verdicts (run, key)",
    """UPDATE calls SET verdict = (
        SELECT passed FROM verdicts WHERE run = calls.run AND key = calls.key AND time >= ended
        ORDER BY number LIMIT 1
    ) WHERE purpose = 'agent' AND status = 'passed'""",
    "DROP TABLE verdicts",
)

_INDEXES = ("CREATE INDEX calls_with_task ON calls (agent) WHERE task IS NOT NULL",)

FORMAT_2 = (*_COLUMNS, *_FROM_EVENTS, *_INDEXES)
