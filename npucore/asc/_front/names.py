"""The variables in a piece of syntax."""

import ast


def mentioned(*trees: ast.AST) -> set[str]:
    return {name.id for name in _names(trees)}


def assigned(*trees: ast.AST) -> set[str]:
    return {name.id for name in _names(trees) if isinstance(name.ctx, ast.Store)}


def _names(trees: tuple[ast.AST, ...]) -> list[ast.Name]:
    return [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)]
