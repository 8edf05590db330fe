"""Runs: one job on many hosts, at most once each, recorded so that any process can continue it.

A `Job` says what is done on one host, as an ordinary async function of a `Turn`. That function is
played again from its start by every call that reports on or continues the run, so whatever it
does to a host goes through the turn, which does it once and then answers from the journal:

    class Restart(Job):
        async def carry_out(self, turn):
            ran = await turn.command("restart", {"shell": "system", "line": self.line})
            return ran.outcome()

    run = await open_run(call, Restart(line), hosts, Rollout(batch_size=5))
    await run.advance()
    return report(run)

| Module | Job |
| --- | --- |
| job | `Job`, `Rollout`, and the `Outcome` of one host |
| opening | Joining a repeated call, asking a person, and finding a run again |
| run | Batches, the failure count, and when to stop sending |
| turn | One host's steps: claim, send, follow |
| lost_answers | Settling a submit whose answer was lost |
| similarity, groups, report | From outcomes to one small result |
"""
