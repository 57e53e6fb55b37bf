"""Mine a whole window from scratch, which every window and every option allows."""

from streamjobs.mining.problem import Problem
from streamjobs.mining.results import Itemsets
from streamjobs.mining.search import passes
from streamjobs.mining.search.node_table import NEVER
from streamjobs.mining.search.passes import Effort, SearchTask


def mine_afresh(
    problem: Problem, last: Effort, max_work: int = NEVER
) -> tuple[dict[str, Itemsets], Effort]:
    """The outputs by name, and a guess for the next slide. Raises `LimitError` past `max_work`."""
    outputs, top_k = problem.criteria.mined, problem.criteria.top_k
    if not outputs:
        return {}, last
    entries = problem.plain_reading.vocabulary.entries
    # If `top_k` or a bound raised the floor last time, they probably will again.
    guess = last.floor * 4 // 5
    for floor in (guess, problem.floor) if guess > problem.floor else (problem.floor,):
        goal = problem.goal(outputs, max_work, floor)
        task = SearchTask(problem.matrix_at, entries, goal, problem.bounds, top_k)
        frequent, closed, effort = passes.mine(task, last)
        if effort.floor > floor:
            break
    itemsets = {}
    for output in outputs:
        chosen = frequent if output == "frequent" else closed
        reading = problem.reading(chosen.floor, chosen.truncated)
        itemsets[output] = Itemsets(int(chosen.sets), chosen.nodes, reading)
    return itemsets, effort
