# ruff: noqa: RUF001
"""Wording in other languages, in the notation of `phrases`."""

BLAMING = (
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

OBJECTING = "^ non|nein|não|nee|nej|nei|нет|ні|nie|hayır|아니요|아니|لا|לא|नहीं|όχι|ei|không|tidak $"

HARMLESS = """
no hay problema, no importa, no te preocupes, pas de problème|souci, kein problem, não tem problema,
nessun problema, geen probleem, нет проблем, nie ma problemu
"""

SATISFIED = """
gracias|merci|danke|obrigado|obrigada|grazie|bedankt|спасибо|dziękuję|teşekkürler|tack|kiitos, cest tout|bon,
das reicht|passt, está bien|perfecto, va bene, 괜찮-, rien dautre, alles gut|klar, nichts mehr, nada más|mais,
nient altro, niente altro, больше ничего
"""

SELF_BLAMING = """
me equivoqué, culpa mía, mi error, ma faute, jai oublié, mein fehler, minha culpa, colpa mia, я ошибся
"""

PROCEEDING = """
^ sí|oui|ja|sim|да|continúa|continuez|continua|weiter|sigue|продолжай|继续|好的|はい|네 $, ^ mach weiter $
"""

CONDITIONAL = ("si", "wenn", "falls", "если", "cuando", "quando", "quand")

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
