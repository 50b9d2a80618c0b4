"""The rule language: what it accepts and what that means, and what it refuses and why."""

import pytest
import sympy

from protodyn import Clusters, ProtodynError, Student, committee, derive
from protodyn.theory.language import formula


def rule_of(text):
    """f_k for each class and prototype."""
    return [source.f for source in derive(text, Clusters()).process.sources]


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("m = d[S] - d[-S]; S*sigma*Theta(-m)", "S*sigma*Theta(d[-S] - d[S])"),
        ("m = u/2  # a margin\nk = m + 1\nS*k", "S*(u/2 + 1)"),
        ("S*sigma*(1 +\n    u)", "S*sigma*(1 + u)"),
        ("-u^2/4", "-(u*u)/4"),
        ("2*u^2 + 1", "1 + u*u*2"),
        ("S·σ·Θ(d[−S] − d[S])", "S*sigma*Theta(d[-S] - d[S])"),
        ("η×δ×u²", "eta*delta*u*u"),
        ("u⁴*10⁻³ + (1 + u²)⁻¹ + a²³", "u^4/1000 + 1/(1 + u*u) + a^23"),
        ("S*√(2)*\\\n    u÷3\u200b", "S*sqrt(2)*u/3"),
        ("m = u/2\nf_S = S*m", "S*u/2"),
        ("lambda*u + λ", "lam*u + lam"),
        ("\ufeff\tS\u00a0*\u00a0u \r\n", "S*u"),
        ("0 < u < delta", "Theta(u)*Theta(delta - u)"),
        ("S if u ≥ 1 else 0", "S*(1 - Theta(1 - u))"),
        ("u > 0 and S == sigma", "Theta(u)*(1 + S*sigma)/2"),
        ("u", "d[sigma] - d[-sigma]"),
        ("gap^2", "Q[1, 1] - 2*Q[S, -S] + Q[-1, -1]"),
        ("LVQ1", "S*sigma*Theta(d[-S] - d[S])"),
        (" Lvq+/- ", "S*sigma"),
        ("LVQ±", "S*sigma"),
    ],
)
def test_two_spellings_give_one_rule(typed, plain):
    assert rule_of(typed) == rule_of(plain)


@pytest.mark.parametrize(
    ("typed", "value"),
    [("2^3^2", "512"), ("-2^2", "-4"), ("2^-1", "1/2"), ("0.1 + 0.2", "3/10"), (0.1, "1/10"),
     ("0.1000000000000000000001", f"{10**21 + 1}/{10**22}"), ("Theta(0)", "0"), ("max(1, 3, 2)", "3")],
)  # fmt: skip
def test_arithmetic_is_exact_and_has_the_precedence_of_mathematics(typed, value):
    assert formula(typed, "eta") == sympy.Rational(value)


def test_names_that_sympy_has_taken_are_plain_parameters():
    dynamics = derive("S*sigma*E*I*gamma*beta")
    assert dynamics.parameters == ("eta", "lam", "p_plus", "v_plus", "v_minus", "E", "I", "beta", "gamma")
    # At the origin, dR_++/dalpha = eta f p_plus lam.
    assert dynamics.lambdify()(0, [0, 0, 0, 0, 1, 0, 1], E=2, I=3, gamma=5, beta=7)[0] == 210 / 2


def test_a_softmax_has_a_limit_and_is_the_logistic_function():
    y = [0.3, 0.1, -0.2, 0.4, 1, 0.1, 0.8]
    softmax = derive("exp(-d[S])/(exp(-d[S]) + exp(-d[-S]))").lambdify()(0, y)
    assert softmax == pytest.approx(derive("(1 + tanh((d[-S] - d[S])/2))/2").lambdify()(0, y), rel=1e-10)


def test_a_rule_with_no_limit_is_refused_with_a_caret_under_the_distance():
    with pytest.raises(ProtodynError) as refusal:
        derive("S*sigma*exp(-d[S])")
    cause, line, carets, remedy = str(refusal.value).splitlines()
    assert cause.startswith("this rule has no limit for large N: d[S] grows with N")
    assert (line, carets) == ("    S*sigma*exp(-d[S])", "                 ^^^^")
    assert "exp(d[-S] - d[S])" in remedy


def chain(link, count, between="*"):
    return between.join(link.format(i=i) for i in range(count))


REFUSALS = {
    "no limit for large N": [
        "d[S]",
        "d[S]/d[-S]",
        "(d[S] - d[-S])/(d[S] + d[-S])",
        "d[S] - 2*d[-S]",
        "d[S] < 1",
    ],
    "unknown function Thetta(?s:.*)did you mean Theta": ["Thetta(u)"],
    r"unknown function S(?s:.*)write \* for a product": ["S(u + 1)"],
    "no rule is called lqv1; did you mean lvq1": ["lqv1"],
    "cannot read this formula": ["S sigma", "2u", "Theta(u", "u +"],
    "cannot read the character": ["S*é", "S*\0"],
    "must end with an expression": ["", "m = u"],
    "defined twice": ["m = u; m = 1; m", "k = m; m = u; k"],
    "already has a meaning": ["sigma = 1; u", "exp = 2; u"],
    "reserved name": ["u/N", "u*T", "u*h"],
    "names an order parameter": ["R_11*u", "Q_12*u", "Q0*u"],
    "cannot be a parameter": ["t_*u", "nan*u"],
    "is a function": ["exp*u"],
    "needs labels": ["S*d"],
    "an index is a label": ["d[2] - d[1]", "d[a] - d[S]"],
    "takes one argument": ["exp(u, 1)"],
    "limit of 16 arguments": ["max(u)", f"u*max({chain('a{i}', 300, ',')})"],
    "the limit is 2000": ["u" + " " * 2000 + "+ 1"],
    "limit of 40 levels": ["S*" + "exp(" * 50 + "u" + ")" * 50, "-" * 1500 + "u"],
    "limit of 1500 symbols": ["m0 = u;" + "".join(f"m{i + 1} = m{i}*m{i};" for i in range(12)) + "m12"],
    "degree 7 in its fields; the limit is 6": ["u^7", "abs(u)^3*(1 + u)^4"],
    "limit of 64 for an exponent": ["9**9**9", "u^65"],
    "1e±300": ["u*1e400", "u*1e99999999999999999999", "u*exp(exp(exp(9)))"],
    "too many digits": ["u*floor(exp(600))", "u*(Phi(1e-200) < 0.5)"],
    "limit of 5000 terms": [chain("(a{i} + c{i})", 18) + "*u", chain("(a{i} + c{i})", 18) + "*d[S]"],
    "limit of 20000 symbols": [chain("Theta(u - a{i})", 14)],
    "not a finite real number": ["u/0", "u*sqrt(-1)", "u*log(0)"],
    "does not exist: it divides": ["1/u", "S/(u - 1)^2"],
    "does not exist: it takes a root": ["sqrt(u)", "log(u)"],
    "does not exist: it grows too fast": ["exp(u^3)", "exp(exp(u))", "2^(2^u)"],
    "does not exist: it raises zero or a negative number": ["(-2)^u", "0^u"],
    "does not exist: on one side of a step": ["u/Theta(u)", "log(max(u, 0))"],
    "nests exponentials": ["2^(2^(2^u))"],
    "infinitely many steps": ["floor(u)"],
    "edge cannot be solved for": ["Theta(cos(u))"],
    "not part of the rule language": ["u.real", "[u][0]", "'u'", "True*u", "2j*u", "u @ u", "exp(x=u)"],
}


@pytest.mark.parametrize(
    ("text", "cause"), [(text, cause) for cause in REFUSALS for text in REFUSALS[cause]], ids=lambda x: x[:24]
)
def test_a_refusal_names_its_cause(text, cause):
    with pytest.raises(ProtodynError, match=cause):
        derive(text, Clusters())


@pytest.mark.parametrize(
    "model", [Clusters((1, 1, -1), drift="R_11"), Student(decay="Q0"), committee(2, 2, "Q_12*x")], ids=repr
)
def test_a_model_cannot_name_a_parameter_after_an_order_parameter(model):
    with pytest.raises(ProtodynError, match="names an order parameter"):
        derive(model) if isinstance(model, committee) else derive("sigma", model)


@pytest.mark.parametrize(
    "text", ["open('ran', 'w')", "__import__('os').mkdir('ran')", "m = open('ran', 'w'); m"]
)
def test_text_is_never_executed(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for attempt in (derive, lambda x: derive(committee(activation=x)), lambda x: formula(x, "eta")):
        with pytest.raises(ProtodynError):
            attempt(text)
    assert not list(tmp_path.iterdir())
