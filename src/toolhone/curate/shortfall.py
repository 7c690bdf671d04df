"""Says why a budget of tools could not be met, and what would meet it."""

from toolhone.curate.proposal import Proposal
from toolhone.curate.settings import Settings
from toolhone.plan import Merge


def shortfall(proposal: Proposal, settings: Settings, shown: int) -> str:
    layout, limits = proposal.plan.layout.kind, settings.limits
    if layout != "flat":
        return f"The {layout} layout shows {shown} tools, however the catalog is merged."
    merged = len(proposal.plan.edits_of(Merge))
    sentences = [
        f"{shown} tools is the fewest within the rules ({merged} merged). The rest are unrelated, "
        "or differ in source or in risk class (read, write, destructive)."
    ]
    explanations = {
        "operations": f"{limits.operations} operations a tool (--max-operations)",
        "parameters": f"{limits.parameters} parameters a tool (--max-parameters)",
        "description": f"{limits.description_bytes} bytes of description (--max-description)",
        "shape": "schemas that cannot be made flat",
        "keep_apart": "the plan's keep_apart edits",
    }
    if met := [explanations[name] for name, _ in proposal.obstacles.most_common()]:
        sentences.append(f"Further merges ran into: {'; '.join(met)}.")
    if proposal.suggestions:
        fewer = sum(len(merge.members) - 1 for merge in proposal.suggestions)
        sentences.append(
            f"The suggested merges would remove {fewer} more, but cost more tokens than they save: "
            "add them to the plan, or let --model judge them."
        )
    sentences.append("To show fewer, hide tools in the plan or use --layout search.")
    return " ".join(sentences)
