"""A Plan as boxes and arrows, in Mermaid or Graphviz."""

from dataclasses import dataclass, field
from typing import Literal

from agentctl.flow import plan
from agentctl.flow.outline import branch_title, title

Shape = Literal["step", "stop", "decision", "end"]
# Arrows that still need a head: where each starts, and its label.
Loose = list[tuple[str, str]]


@dataclass
class Graph:
    boxes: dict[str, tuple[str, Shape]]
    arrows: list[tuple[str, str, str]]
    _senders: dict[plan.Signal, Loose] = field(default_factory=dict)

    @classmethod
    def of(cls, flow: plan.Plan) -> "Graph":
        graph = cls({"start": ("start", "end")}, [])
        graph._box("finish", "end", "end", graph._add(flow.body, [("start", "")]))
        for node in plan.walk(flow.body):
            for signal in node.waits:
                tails = graph._senders[signal]
                graph.arrows += [(tail, f"n{node.id}", signal.var) for tail, _ in tails]
        return graph

    def data(self) -> dict[str, list[dict[str, str]]]:
        boxes = self.boxes.items()
        return {
            "nodes": [{"id": name, "label": text, "kind": shape} for name, (text, shape) in boxes],
            "edges": [{"from": a, "to": b, "label": label} for a, b, label in self.arrows],
        }

    def mermaid(self) -> str:
        brackets = {"step": "[ ]", "stop": "{{ }}", "decision": "{ }", "end": "([ ])"}
        lines = ["flowchart TD"]
        for name, (text, shape) in self.boxes.items():
            opening, closing = brackets[shape].split()
            lines.append(f"  {name}{opening}{_for_mermaid(text)}{closing}")
        for tail, head, label in self.arrows:
            lines.append(f"  {tail} -->{f'|{_for_mermaid(label)}|' if label else ''} {head}")
        return "\n".join(lines)

    def dot(self) -> str:
        shapes = {"step": "box", "stop": "hexagon", "decision": "diamond", "end": "oval"}
        lines = ["digraph flow {"]
        for name, (text, shape) in self.boxes.items():
            lines.append(f"  {name} [label={_for_dot(text)}, shape={shapes[shape]}];")
        for tail, head, label in self.arrows:
            lines.append(f"  {tail} -> {head}{f' [label={_for_dot(label)}]' if label else ''};")
        return "\n".join([*lines, "}"])

    def _box(self, name: str, text: str, shape: Shape, loose: Loose) -> Loose:
        self.boxes[name] = (text, shape)
        self.arrows += [(tail, name, label) for tail, label in loose]
        return [(name, "")]

    def _add(self, node: plan.Node, loose: Loose) -> Loose:
        ends = self._draw(node, loose)
        self._senders.update(dict.fromkeys(node.publishes, ends))
        return ends

    def _draw(self, node: plan.Node, loose: Loose) -> Loose:
        name = f"n{node.id}"
        match node:
            case plan.Sequence():
                for item in node.items:
                    loose = self._add(item, loose)
                return loose
            case plan.Parallel():
                if len(loose) > 1:
                    # Or every lane before would need an arrow to every lane here.
                    loose = self._box(f"fork{node.id}", "at once", "end", loose)
                return [end for lane in node.lanes for end in self._add(lane, loose)]
            case plan.Jump():
                self.arrows += [
                    (tail, f"n{node.target}", label or "again") for tail, label in loose
                ]
                return []
            case plan.Choice():
                return self._choice(node, name, loose)
            case plan.Each():
                self._box(name, title(node), "decision", loose)
                return self._add(node.body, [(name, f"every {node.item}")])
            case _:
                shape: Shape = "stop" if isinstance(node, plan.Checkpoint) else "step"
                return self._box(name, title(node), shape, loose)

    def _choice(self, node: plan.Choice, name: str, loose: Loose) -> Loose:
        self._box(name, title(node) if node.route else "?", "decision", loose)
        ends = [end for b in node.branches for end in self._add(b.body, [(name, branch_title(b))])]
        return ends if node.exhaustive else [*ends, (name, "otherwise")]


def _for_mermaid(text: str) -> str:
    return '"' + "".join(f"#{ord(c)};" if c in '"#&<>`|\\%\n' else c for c in text) + '"'


def _for_dot(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'
