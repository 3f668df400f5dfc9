# ruff: noqa: RUF001
"""What users say, in the notation of `common.phrases`. In each table, English comes first."""

from apex_refinery.common.phrases import Phrases

_JUST = "have|are|just|also|still|completely|totally|clearly|only|even|again?"
_NOT_DONE = "didnt|havent|never|arent|werent"

# Each says by itself that the agent went wrong.
BLAMING = Phrases(
    f"""
you|youve|u {_JUST} {_JUST} forgot|forgotten|missed|skipped|ignored|ignoring|misunderstood|misread|omitted,
you|youve|u {_JUST} broke|broken|overwrote|overwritten|invented|hallucinated|messed|screwed|claimed|lied,
youre {_JUST} ignoring|missing|wrong|mistaken|overcomplicating|supposed, you {_JUST} keep|kept on? ~ing,
you {_JUST} {_NOT_DONE}, you {_JUST} did|have|are|were not, youre not, you failed to, you made *? *? up,
you were|are supposed|meant|told|wrong, you shouldve, you should not? have, you shouldnt have,
you only did|changed|fixed|updated|ran, you left, you got *? *? *? wrong|backwards,
you|youve|youre *? *? *? *? *? *? the wrong, you|youve *? *? *? *? *? *? instead of,
you|youve|youre *? *? *? *? *? *? although|despite|without|deprecated,
i|ive|we have? already|just|specifically|explicitly|clearly? told|asked you, i|ive have? said this|that|so,
i already|just|specifically|explicitly|clearly said|asked, as|like i said|asked, ^ i said no|not|to|dont,
i didnt|never ask|asked|say|said|tell|told|want|wanted|request|requested, i did not ask|say|tell|want,
^ i asked for, ^ i meant, didnt i say|tell|ask, who told|asked you, how many times,
not|isnt|wasnt|arent|opposite quite|exactly|really|of? what|how i|we, not|isnt|wasnt|arent the *? *? i,
^ thats|its|this|that|it|those|these is|was|are|looks? still|all|just|completely|totally|plain|the?
wrong|incorrect|backwards|false|opposite,
^ thats|its|this|that is|was? still? not|isnt|wasnt quite|really? right|correct|it|true,
that|this wasnt|isnt the question|task|point, ^ still? wrong|incorrect *? $, ^ not like that|this,
^ not quite|that $, way off, ^ correction $, why did|didnt|would|have|are|arent you,
^ please? undo|revert that|this|it|those|your|what, ^ please? undo|revert the last, put|change it|them back,
^ please? stop|quit ~ing,
your *? *? has|have no, your *? *? doesnt|didnt|broke|breaks|lacks|misses|ignores|hides|fails,
your *? *? is|are|was still? wrong|missing|incorrect|broken|too, still the same error|problem,
you wrote|made|added|gave *? *? leaves|lacks|misses|doesnt|isnt, start over $|from|and,
do it properly, again with the,
what you just did, ^ you|youve *? *? *? *? again $, you mixed|confused, youre doing it|this wrong,
^ thats|this|that is? not|isnt the right, ^ that|this|it doesnt follow|match, ^ that|this broke,
^ i wanted a|an|the|it|them|you|one|two|three|just|only, youre still ~ing, you still ~ed|use|have,
you|youve|u {_JUST} dropped|lost|ruined|wiped|clobbered|duplicated|swapped|reverted|misspelled|overlooked,
roll|switch|set|move|bring|add it|that|them|this|those back, ^ please? put|bring the|my *? *? *? back,
we talked|spoke about this|that, we already? discussed|agreed this|that, ^ i said *? *? *? $,
read|reread my|the message|prompt|request|question|instructions again, ^ reread my, says|said not to,
^ shouldve been|used, ^ whys|why is? the|my|there *? *? *? commented|gone|deleted|removed
""",
    # Spanish
    """te dije|pedí, te he|había dicho|pedido, olvidaste, has olvidado, se te olvidó, te equivocaste,
    ^ eso|esto? está mal, ^ eso|esto? es incorrecto, no es lo que, no es|era correcto|así|eso, ^ así no,
    por qué borraste|cambiaste|eliminaste|usaste|hiciste|has, no te lo? pedí, otra vez lo? hiciste, deshaz""",
    # French
    """tu as oublié|ignoré|cassé|tort, vous avez oublié|ignoré|cassé, tai|tavais dit|demandé,
    vous ai dit|demandé, pas ce que, ^ cest faux|incorrect, nest|cest pas ça|correct, tu nas pas,
    ^ arrête de|dajouter|dutiliser, pourquoi tu as, pourquoi as tu, tu tes trompé, javais demandé,
    il fallait, il ne fallait pas, tu devais""",
    # German
    """das ist|war falsch, ^ falsch $, stimmt so? nicht, du hast *? *? *? *? vergessen|ignoriert|übersehen,
    habe|hab|hatte dir|doch *? *? gesagt, nicht so? gemeint, mach *? *? rückgängig, warum hast du,
    nicht das? was ich, sollte|solltest|sollten doch, das ist nicht richtig|korrekt, hör auf,
    du hast *? *? *? nicht""",
    # Portuguese
    """eu te? pedi|disse|falei para|pra, ^ isso? está|tá errado, você se? esqueceu|errou|ignorou,
    não foi|é|era isso, não é o que, por que você apagou|mudou|removeu|fez""",
    # Italian
    """ti avevo|ho detto|chiesto, hai dimenticato|sbagliato|ignorato, ^ questo? è sbagliato,
    non è quello|ciò che, perché hai""",
    # Dutch and Scandinavian
    """niet wat ik, je bent *? *? *? vergeten, dat is fout|verkeerd, klopt niet, ik zei toch, waarom heb je,
    det är|er fel|feil|forkert, du glömde|glemte, jag sa ju, inte vad|det jag""",
    # Russian and Ukrainian
    """я же? тебя|тебе? просил-, я же говорил-|сказал-, ^ это|це? неправильно|неверно|невірно,
    ты|вы|ти *? забыл-|забув|забула|ошиб-|сломал-|пропустил-, зачем|почему|навіщо ты|ти, это|це не то|те|так,
    ^ не так $, верни как, ты|вы опять|снова""",
    # Polish and Czech
    """prosiłem|prosiłam o, mówiłem|mówiłam ci|żeby|że, zapomniałeś|zapomniałaś, to jest? źle, nie o to,
    dlaczego usunąłeś|zmieniłeś, to je špatně, zapomněl jsi""",
    # Turkish, Vietnamese and Indonesian
    """bu yanlış, yanlış yaptın|anladın|oldu, unuttun|unutmuşsun|demiştim|istemedim,
    sai rồi, tôi đã bảo, bạn đã? quên, không phải vậy|thế, bukan itu, itu salah, kamu|anda lupa""",
    # Korean
    "틀렸-|잘못됐-|잘못했-|했잖-|말했잖-|빠뜨렸-|빼먹었-|되돌려-, 그게 아니-",
    # Arabic, Hebrew, Hindi, Greek and Finnish
    """هذا خطأ|خاطئ, طلبت منك, قلت لك, لقد نسيت, ليس هذا ما, זה לא מה|נכון, שכחת, אמרתי לך,
    यह|ये गलत|ग़लत, मैंने कहा था, भूल गए, είναι λάθος, ξέχασες, σου είπα, tuo|se on väärin, unohdit""",
)

# These blame too, unless they answer a question or come with a new request.
OBJECTING = Phrases("""
^ no|nope|nah no? no? $, ^ please? dont|never ever? *, ^ please? do not, ^ not *? *? *? $, ^ stop $,
^ no * * please? $, ^ we never use|do|put|write, ^ actually we use, ^ too *, ^ almost|close $,
^ thats|its|this|that is? far|way|much? too, ^ leave *? *? *? *? alone, ^ use * *? instead,
^ take it|that out, ^ you|youve removed|deleted|hardcoded|overrode, and this time,
^ you|youve|u ~ed my, ^ you|youve changed|edited|touched|modified|renamed|skipped, ^ youre ~ing the,
^ please? redo, ^ actually it|that|this should,
^ non|nein|não|nee|nej|nei|нет|ні|nie|hayır|아니요|아니|لا|לא|नहीं|όχι|ei|không|tidak $
""")

# Most real corrections blame nobody, and only state that something is not so, or still is.
DENYING = Phrases("not|isnt|arent|wasnt|doesnt|didnt|dont|cant|cannot|nothing|still")

# These may as well describe the application, so any request in the turn explains them.
DESCRIBING = Phrases("""
is|are far|way|much? too, ^ it|that|this|they should|must be, ^ the *? *? should be, should have been,
was|were|is|its meant|supposed to, even though,
^ the *? *? is|are still? missing|wrong|incorrect|off, is|are|got swapped|reversed|backwards|duplicated,
^ the|my *? *? *? gone|disappeared now? $, ^ the *? *? you ~ed|wrote|gave|made|put is|are from|not|outdated,
^ i need|needed a|an|the *? *? not, is|are off limits, after your change|fix|edit|commit
""")

# A clause with one of these is set aside.
HARMLESS = Phrases("""
no problem|problems|worries|rush|need|idea|thanks|errors, never mind, not a problem, not wrong $, ^ not bad,
dont worry|bother|forget|mind|know|hesitate|care, do not worry|forget|hesitate, didnt break|need|have,
never cease|fail|disappoint, you caught|spotted|found|fixed, ^ not sure|yet|now|urgent|really|needed,
exactly|just what i, where you left, you keep going|working, can|could|would|will you keep,
i wanted to ask|say|thank|know|check, i meant to, ^ do|did|have|can|could|would|will|are|dont you|we,
you left off, told you it|so, dont stop, dont *? *? *? yet, ^ not today|tonight, too good|kind,
why did you choose|pick|decide|prefer, you able, ^ check that, still running|working|open|going,
missed|forgot|broke|skipped nothing, why did you need, ^ not my|your|our, should be possible|fine|enough|ok,
^ never seen|heard|saw|knew|thought|been|tried|used, dont|not *? *? *? *? until|till|tomorrow|today,
^ stop everything, ^ not too|that bad|shabby|important, ^ no changes|questions|comments|notes|objections,
no hay problema, no importa, no te preocupes, pas de problème|souci, kein problem, não tem problema,
nessun problema, geen probleem, нет проблем, nie ma problemu
""")

# With one of these, only plain blame counts.
SATISFIED = Phrases("""
thats all|fine|ok|okay|good|great|perfect|enough, all good, looks good|great|fine, its fine|ok|okay,
^ thanks|perfect|great $, thank you, no thanks, never mind, ^ nvm,
anything|nothing else|more|further, fyi, well done, good job|work|catch|point, nice work|job|one,
^ im|were good|done|fine, thats it $, ^ leave|keep it as, ^ lgtm, as well $, youre right,
gracias|merci|danke|obrigado|obrigada|grazie|bedankt|спасибо|dziękuję|teşekkürler|tack|kiitos, cest tout|bon,
das reicht|passt, está bien|perfecto, va bene, 괜찮-, rien dautre, alles gut|klar, nichts mehr, nada más|mais,
nient altro, niente altro, больше ничего
""")

# The user takes the blame, or has changed their mind.
SELF_BLAMING = Phrases("""
my bad|mistake|fault, i was wrong, i gave|sent|told you the wrong, i forgot to, changed my|our|their mind,
on second thought|thoughts, i should have, i misspoke, just curious|wondering, out of curiosity,
me equivoqué, culpa mía, mi error, ma faute, jai oublié, mein fehler, minha culpa, colpa mia, я ошибся
""")

REQUESTING = Phrases("""
^ ok|okay? now|next|also, ^ please? add|create|write|implement|build|generate|draft|translate|show|list,
^ can|could you, ^ lets, ^ for the|this next, ^ please? find|figure out, one more thing, another thing,
^ please? investigate|debug|look|check|explain|raise|lower|increase|review|update|run|open|refactor|fix
""")

# The whole of a turn that only tells the agent to go on.
PROCEEDING = Phrases("""
^ yes|yeah|yep|y|ok|okay|sure|continue|proceed|approved please? $, ^ please? go|carry|keep ahead|on|going $,
^ please? do it $, ^ please continue|proceed $, ^ sounds good $, ^ next step $,
^ sí|oui|ja|sim|да|continúa|continuez|continua|weiter|sigue|продолжай|继续|好的|はい|네 $, ^ mach weiter $
""")

# A question that ends the work instead of belonging to it.
CLOSING = Phrases(
    "anything|something else, what next, whats next, what *? *? *? *? *? next $, how can i help"
)

# What follows is a text to work on.
HANDING_OVER = Phrases("^ please? translate|proofread|paraphrase|summarise|summarize|classify")

# What follows one of these in a clause has not happened.
CONDITIONAL = (
    *("if", "whether", "unless", "when", "whenever", "ensure", "verify", "confirm"),
    *("si", "wenn", "falls", "если", "cuando", "quando", "quand"),
)

# Chinese, Japanese and Thai put no spaces between words. These are sought anywhere, or at a clause's start.
BLAMING_WITHIN = (
    *("我说的是", "我說的是", "我说过", "我說過", "你忘", "你漏", "你搞错", "你弄错", "你理解错", "不是我要"),
    *("不是让你", "不是讓你", "没让你", "沒讓你", "你怎么又", "你怎麼又", "你为什么", "改回去", "不是这样"),
    *("と言いました", "と言った", "って言った", "じゃなくて", "忘れています", "忘れてる", "勝手に"),
    *("間違っています", "間違ってる", "間違いです", "元に戻して", "頼んでいない", "頼んでない"),
    *("ผิดแล้ว", "ไม่ใช่แบบนี้", "คุณลืม"),
)
BLAMING_AT_START = (
    *("不对", "不對", "错了", "錯了", "这不对", "不是这个", "不是這個", "不是那个"),
    *("違います", "違う", "ちがう", "それは違", "そうじゃない", "そうではな"),
)
