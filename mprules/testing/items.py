"""The test items of a project's rules."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pytest

from mprules.audit.errors import AuditError
from mprules.audit.settings import read_settings

if TYPE_CHECKING:
    from mprules.audit.checking import Audit
    from mprules.audit.issues import RuleIssue
    from mprules.audit.loading.targets import Scope
    from mprules.audit.verification import Verdict
    from mprules.rules.spec.rule import Rule


class Project(pytest.File):
    """pyproject.toml: an item for the structure of its targets, and one for each of their rules."""

    audit: "Audit"
    strict: bool

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        try:
            settings = read_settings(self.path)
            if settings is None or not settings.targets:
                return
            from mprules.audit.catalogue import selection
            from mprules.audit.checking import Audit
            from mprules.audit.loading.targets import load_targets

            selected = selection(settings.select, settings.ignore)
            self.audit = Audit(selected, static=settings.static, seed=settings.seed, time_limit=settings.time_limit)
            scope = load_targets(
                settings.targets, base=settings.root, excluded=settings.excludes, time_limit=settings.time_limit
            )
        except AuditError as error:
            raise self.CollectError(str(error)) from None
        self.strict = settings.strict
        self.add_marker("mprules")
        yield Structure.from_parent(self, name="structure", project=self, scope=scope)
        by_module = defaultdict(list)
        for rule in scope.rules:
            if not rule.unsupported:
                by_module[rule.origin.module].append(rule)
        for module, rules in by_module.items():
            yield RuleModule.from_parent(self, name=module, project=self, rules=rules)

    def fail_on(self, item: pytest.Item, issues: "list[RuleIssue]") -> None:
        from mprules.render.issue_text import concise, full

        if any(issue.severity == "error" or self.strict for issue in issues):
            pytest.fail("\n".join(text.plain for text in full(issues)), pytrace=False)
        item.user_properties += [("mprules-warning", text.plain) for text in concise(issues)]


class Structure(pytest.Item):
    def __init__(self, *, project: Project, scope: "Scope", **keywords: Any) -> None:
        super().__init__(**keywords)
        self.project, self.scope = project, scope
        # Found now, before test modules are imported and add rules of their own.
        self.issues = project.audit.structure(scope)

    def runtest(self) -> None:
        self.project.fail_on(self, self.issues + self.project.audit.models(self.scope))

    def reportinfo(self) -> tuple[os.PathLike[str], int, str]:
        return self.path, 0, "the structure of the rules"


class RuleModule(pytest.Collector):
    def __init__(self, *, project: Project, rules: "list[Rule]", **keywords: Any) -> None:
        super().__init__(**keywords)
        self.project, self.rules = project, rules

    def collect(self) -> Iterator[pytest.Item]:
        uses: Counter[str] = Counter()
        for rule in self.rules:
            uses[rule.name] += 1
            name = rule.name if uses[rule.name] == 1 else f"{rule.name}-{uses[rule.name]}"
            yield RuleItem.from_parent(self, name=name, module=self, rule=rule)

    def verdict(self, rule: "Rule") -> "Verdict":
        is_shared_out = hasattr(self.config, "workerinput")  # pytest-xdist gives this process only some of the items.
        return self.project.audit.verify([rule])[0] if is_shared_out else self._verdicts[rule]

    @cached_property
    def _verdicts(self) -> "dict[Rule, Verdict]":
        """The module's selected rules are verified together, which lets the verifier use every core."""
        rules = [item.rule for item in self.session.items if isinstance(item, RuleItem) and item.parent is self]
        return dict(zip(rules, self.project.audit.verify(rules), strict=True))


class RuleItem(pytest.Item):
    """Passes only if the rule is verified."""

    def __init__(self, *, module: RuleModule, rule: "Rule", **keywords: Any) -> None:
        super().__init__(**keywords)
        self.rule_module, self.rule = module, rule

    def runtest(self) -> None:
        project = self.rule_module.project
        project.fail_on(self, project.audit.reachability(self.rule))
        if project.audit.static:
            pytest.skip("[tool.mprules] turns verification off")
        verdict = self.rule_module.verdict(self.rule)
        project.fail_on(self, project.audit.issues_of(verdict))
        if verdict.status == "wrong":
            pytest.xfail("its issues are suppressed or ignored")
        if verdict.status == "unverified":
            pytest.skip(f"{self.rule.name} is not verified: {verdict.reason}")

    def reportinfo(self) -> tuple[str, int, str]:
        return self.rule.file, self.rule.line - 1, self.rule.name
