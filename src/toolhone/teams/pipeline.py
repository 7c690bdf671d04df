"""Agents in a fixed order."""

from toolhone.core.jsontext import to_text
from toolhone.teams.run import TeamRun, answer_of, ended_by
from toolhone.teams.team import Team, take_turn


class AgentPipeline(Team):
    """Each agent gets the request and the answer of the one before. The last one's is the team's.

    It stops at the first agent that does not finish. For transforms, fallbacks or plain tools
    between agents, put them in a `Pipeline` as steps.
    """

    async def _work(self, request: str) -> TeamRun:
        prompt, answers = request, []
        for agent in self.agents:
            run = await take_turn(agent, prompt)
            answers.append(answer_of(run))
            if not run.ok:
                break
            said = run.text if run.value is None else to_text(run.value)
            prompt = f"{request}\n\n{agent.name} has answered:\n{said}"
        return ended_by(run, answers)
