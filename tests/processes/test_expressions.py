import pytest

from apex_refinery.processes.expressions.evaluator import EvaluationError
from apex_refinery.processes.expressions.expression import read_expression
from apex_refinery.processes.expressions.source import ExpressionSource
from apex_refinery.processes.expressions.usage import uses_of

DATA = {
    "approved": True,
    "amount": 1200,
    "typed": "7",
    "name": "Ada",
    "blank": "",
    "nothing": None,
    "risks": ["red", "green"],
    "order": {"items": [{"price": 5, "qty": 2}, {"price": 20, "qty": 1}], "due": "2026-02-01", "vip": False},
    "Service Level": "Premium",
}


def value(text, language=""):
    return read_expression(ExpressionSource(text, language)).value(DATA)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("${approved}", True),
        ("#{!approved or amount gt 1000 and name eq 'Ada'}", True),
        ("${typed > 10}", False),
        ("${typed + 1}", 8),
        ("${approved == 'true'}", True),
        ("${empty blank && empty nothing && not empty risks}", True),
        ("${amount div 100 mod 5}", 2),
        ("${amount >= 1000 ? 'large' : 'small'}", "large"),
        ("${order.items[1].price}", 20),
        ("${order['vip'] || nothing.field != null}", False),
        ("${nothing < 3}", False),
        ("${risks.size() == 2 && risks.contains('red') && name.equalsIgnoreCase('ADA')}", True),
        ("${execution.getVariable('unset') == null && execution.hasVariable('name')}", True),
        ('${S(order).prop("items").elements().get(0).prop("qty").numberValue()}', 2),
        ("${order.isVip()}", False),
        ("${approved.equals('true') || typed.equals(7) || !name.equals('Ada')}", False),
        ("${name} owes ${amount}}", "Ada owes 1200}"),
        ("= approved and amount > 1000", True),
        ("=not(approved) or unset = null", True),
        ("=unset > 3", None),
        ("=not(unset)", None),
        ("=false and unset", False),
        ('=[amount = "1200", amount != "1200", approved != "true", approved > 0]', [None] * 4),
        ("=[unset != 1, [1] = [true], {a: 1} = {a: 1.0}]", [True, False, True]),
        ("=2 * 3 ** 2", 18),
        ("=[floor(1.55, 1), ceiling(-1.5), modulo(10.1, 4.5), modulo(-12, 5)]", [1.5, -1, 1.1, 3]),
        ('=[some it in name satisfies it = "A", reverse(name), number(approved)]', [None] * 3),
        ("=remove(risks, -1)", ["red"]),
        ('=duration("-PT1H").hours', -1),
        (r'="\u00e9\ud83d\ude00"', "é😀"),
        ("=0.1 + 0.2 = 0.3", True),
        ("=amount between 1000 and 1200 and approved", True),
        (
            "=[amount in [1..1200), amount in (1000..1200], amount in (< 5, > 1000), amount in > 5000]",
            [False, True, True, False],
        ),
        ('=name in ("Ada", "Bo") and "red" in risks', True),
        ('=some risk in risks satisfies risk = "red"', True),
        ('=approved and every risk in risks satisfies risk = "red"', False),
        ("=sum(for it in order.items return it.price * it.qty)", 30),
        ("=for n in 1..3 return n ** 2", [1, 4, 9]),
        ("=order.items[price > 10].qty", [1]),
        (
            '=[risks[1], risks[-1], risks[0], risks[9], risks[item != "red"]]',
            ["red", "green", None, None, ["green"]],
        ),
        ('=if unset then "yes" else {a: 1, "b c": a + 1}', {"a": 1, "b c": 2}),
        ('=Service Level = "Premium" // a comment', True),
        ("=upper case(substring(name, 2)) + string(count(risks))", "DA2"),
        ('=list contains(risks, "red") and is defined(name) and matches(name, "^a", "i")', True),
        ('=string join(distinct values(append(risks, "red")), ", ")', "red, green"),
        ('=replace("a-b", "(a)-(b)", "$2$1")', "ba"),
        ("=get or else(unset, decimal(2.345, 2))", 2.34),
        ('=date(order.due) > today() + duration("P7D")', True),
        ('=date and time("2026-01-01T10:00:00") + @"PT2H"', "2026-01-01T12:00:00+00:00"),
        ("=amount instance of number", True),
        ("approved and len(risks) == 2 and 1000 < amount <= 1200", True),
        ("order['items'][0]['price'] * 2 + order.items[-1].qty", 11),
        ("order.get('gift', 3) == 3 and nothing is None and name.lower().startswith('a')", True),
        ("any(it['qty'] > 1 for it in order['items']) and 'red' in risks", True),
        ("f'{name}!' if approved == true else ''", "Ada!"),
        ("timedelta(minutes=10)", "PT10M"),
        ("Service Level == 'Premium'", True),
        ("not(bpmn:getDataObject('approved'))", False),
    ],
)
def test_each_dialect_gives_what_its_engine_documents(text, expected):
    found = value(text)
    assert found == expected and type(found) is type(expected)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("${bean.check(execution)}", "the method `check` is not known"),
        ("=fromAi(a)", "the function `fromAi` is not known"),
        ('=replace(name, "a", "b", "i")', "the function `replace` is not known with 4 arguments"),
        ("__import__('os').getcwd()", "is not known"),
        ("open('x')", "the function `open` is not known"),
        ("'{0.real}'.format(1)", "the method `format` is not known"),
        ("(lambda: 1)()", "Lambda is not evaluated"),
        ("a = 1; b", "not one expression"),
        ("a == b'x'", "no plain value"),
        ("1" + "+1" * 900, "nests too deeply"),
        ("${a ==}", "ends too soon"),
        ("${a", "is not closed"),
        ("=a ? b", "`?` is not expected"),
        ("=" + "-" * 500 + "1", "nests too deeply"),
    ],
)
def test_what_is_more_than_an_expression_is_refused_by_name(text, said):
    with pytest.raises(ValueError) as error:
        value(text)
    assert said in str(error.value)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("${unset}", "`unset` is not set"),
        ("unset == 1", "`unset` is not set"),
        ("${name}", "not true or false"),
        ("${empty unset}", "`unset` is not set"),
        ("${approved == 1}", "true is not a number"),
        ("=typed > 3", "it gives null, not true or false"),
        ("order.__class__", "there is no '__class__'"),
        ("'%999999999d' % 1", "unsupported operand"),
        ("name * 10 ** 9", "that long"),
        ("=for a in 1..9999, b in 1..9999 return a", "too many"),
        ("=for a in 1..99999999 return a", "too large"),
    ],
)
def test_an_expression_with_no_value_says_why(text, said):
    with pytest.raises(EvaluationError) as error:
        read_expression(ExpressionSource(text)).is_true(DATA)
    assert said in str(error.value)


def test_only_the_process_s_own_variables_count_as_read():
    text = "={a: some r in risks satisfies r.level > 2, b: a and items[price > 1] != null and order.vip}"
    uses = uses_of(read_expression(ExpressionSource(text)).tree)
    assert [it.path for it in uses] == ["risks", "items", "order.vip"]
    assert [{"level": 3}] in uses[0].examples
