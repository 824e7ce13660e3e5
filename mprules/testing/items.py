"""The test items of a project's rules, and of its other mathematics."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pytest

from mprules.audit.errors import AuditError
from mprules.audit.settings import read_settings

if TYPE_CHECKING:
    from mprules.audit.checking import Audit
    from mprules.audit.issues import RuleIssue
    from mprules.audit.loading.targets import Scope
    from mprules.audit.mathematics.subjects import Assessment, Subject
    from mprules.audit.verification import Verdict
    from mprules.rules.spec.rule import Rule

Declared = TypeVar("Declared", bound="Rule | Subject")


class Project(pytest.File):
    """pyproject.toml: an item for the structure of its targets, and one for each rule, family and the like."""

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
            from mprules.audit.mathematics.subjects import subjects_of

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
        by_module: dict[str, list[Rule | Subject]] = defaultdict(list)
        for subject in subjects_of(scope):
            by_module[subject.module].append(subject)
        for rule in scope.rules:
            if not rule.unsupported:
                by_module[rule.origin.module].append(rule)
        for module, declared in by_module.items():
            yield Declarations.from_parent(self, name=module, project=self, declared=declared)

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


class Declarations(pytest.Collector):
    """One module's items."""

    def __init__(self, *, project: Project, declared: "list[Rule | Subject]", **keywords: Any) -> None:
        super().__init__(**keywords)
        self.project, self.declared = project, declared
        self.is_shared_out = hasattr(self.config, "workerinput")  # pytest-xdist gives this process only some items.

    def collect(self) -> Iterator[pytest.Item]:
        from mprules.rules.spec.rule import Rule

        uses: Counter[str] = Counter()
        for each in self.declared:
            name = each.name if isinstance(each, Rule) else f"{each.kind}:{each.name}".replace(" ", "-")
            uses[name] += 1
            kind = RuleItem if isinstance(each, Rule) else SubjectItem
            yield kind.from_parent(self, name=name + f"-{uses[name]}" * (uses[name] > 1), module=self, declared=each)

    def selected(self, kind: "type[_Verified[Declared]]") -> "list[Declared]":
        """These are verified together, which lets the verifier use every core."""
        return [item.declared for item in self.session.items if isinstance(item, kind) and item.parent is self]

    @cached_property
    def verdicts(self) -> "dict[Rule, Verdict]":
        return {verdict.rule: verdict for verdict in self.project.audit.verify(self.selected(RuleItem))}

    @cached_property
    def assessments(self) -> "dict[Subject, Assessment]":
        subjects = self.selected(SubjectItem)
        return dict(zip(subjects, self.project.audit.assess(subjects), strict=True))


class _Verified(pytest.Item, Generic[Declared]):
    """Passes only if what is `declared` is verified."""

    def __init__(self, *, module: Declarations, declared: Declared, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.declarations, self.project = module, module.project
        self.declared: Declared = declared

    def require_verification(self) -> None:
        if self.project.audit.static:
            pytest.skip("[tool.mprules] turns verification off")

    def conclude(self, found: "Verdict | Assessment", issues: "list[RuleIssue]") -> None:
        self.project.fail_on(self, issues)
        if found.status == "wrong":
            pytest.xfail("its issues are suppressed or ignored")
        if found.status != "verified":
            pytest.skip(f"{self.declared.name} is not verified: {found.reason}")

    def reportinfo(self) -> tuple[str, int, str]:
        return self.declared.file, self.declared.line - 1, self.declared.name


class RuleItem(_Verified["Rule"]):
    def runtest(self) -> None:
        rule, module, audit = self.declared, self.declarations, self.project.audit
        self.project.fail_on(self, audit.reachability(rule))
        self.require_verification()
        verdict = audit.verify([rule])[0] if module.is_shared_out else module.verdicts[rule]
        self.conclude(verdict, audit.issues_of(verdict))


class SubjectItem(_Verified["Subject"]):
    def runtest(self) -> None:
        subject, module, audit = self.declared, self.declarations, self.project.audit
        self.require_verification()
        assessment = audit.assess([subject])[0] if module.is_shared_out else module.assessments[subject]
        self.conclude(assessment, audit.issues_in(subject, assessment))
