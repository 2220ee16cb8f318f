"""Declare a game as a graph, solve it by linear programming, and prove the answer."""

import networkx as nx

import tbsg_lp as tb

graph = nx.MultiDiGraph()
graph.add_node("firm", player="max")
graph.add_node("rival", player="min")
graph.add_edge("firm", "firm", action="hold", reward=1)
graph.add_edge("firm", "firm", action="launch", probability="1/3", reward=3)
graph.add_edge("firm", "rival", action="launch", probability="2/3", reward=3)
graph.add_edge("rival", "firm", action="undercut", reward=-2)
graph.add_edge("rival", "firm", action="ignore")
game = tb.Game.from_networkx(graph, discount=0.9)

solution = tb.solve(game, method="lp")
print(solution, tb.cross_check(game), sep="\n\n")

certificate = tb.certify(game, solution)
tb.verify(game, certificate)
print(f"\nProven: the firm should {certificate.strategy['firm']}, for {certificate.value['firm']}.")
