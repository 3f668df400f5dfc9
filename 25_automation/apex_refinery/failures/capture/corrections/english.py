"""English wording, in the notation of `phrases`."""

_JUST = "have|are|just|also|still|completely|totally|clearly|only|even|again?"
_NOT_DONE = "didnt|havent|never|arent|werent"

# Each says by itself that the agent went wrong.
BLAMING = f"""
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
"""

# These blame too, unless they answer a question or come with a new request.
OBJECTING = """
^ no|nope|nah no? no? $, ^ please? dont|never ever? *, ^ please? do not, ^ not *? *? *? $, ^ stop $,
^ we dont|never use|do|put|write, ^ actually we use, ^ too *, ^ almost|close $, ^ i dont want,
^ thats|its|this|that is? far|way|much? too, ^ leave *? *? *? *? alone, ^ use * *? instead,
^ take it|that out, ^ you|youve removed|deleted|hardcoded|overrode, and this time,
^ that|this|it still? doesnt|didnt work, ^ no *? *? please $, ^ thats|it|its|this is? still not|broken,
^ you|youve|u ~ed my, ^ you|youve changed|edited|touched|modified|renamed|skipped, ^ youre ~ing the,
^ still not|no|broken|failing|fails|doesnt|the, ^ please? redo, ^ actually it|that|this should
"""

# These may as well describe the application, so any request in the turn explains them.
DESCRIBING = """
is|are far|way|much? too, ^ it|that|this|they should|must be, ^ the *? *? should be, should have been,
was|were|is|its meant|supposed to, ^ its|thats|it|this is? still, even though,
^ the *? *? is|are still? missing|wrong|incorrect|off, is|are|got swapped|reversed|backwards|duplicated,
^ the|my *? *? *? gone|disappeared now? $, ^ the *? *? you ~ed|wrote|gave|made|put is|are from|not|outdated,
^ i need|needed a|an|the *? *? not, is|are off limits, after your change|fix|edit|commit
"""

# A clause with one of these is set aside.
HARMLESS = """
no problem|problems|worries|rush|need|idea|thanks|errors, never mind, not a problem, not wrong $, ^ not bad,
dont worry|bother|forget|mind|know|hesitate|care, do not worry|forget|hesitate, didnt break|need|have,
never cease|fail|disappoint, you caught|spotted|found|fixed, ^ not sure|yet|now|urgent|really|needed,
exactly|just what i, where you left, you keep going|working, can|could|would|will you keep,
i wanted to ask|say|thank|know|check, i meant to, ^ do|did|have|can|could|would|will|are|dont you|we,
you left off, told you it|so, dont stop, dont *? *? *? yet, ^ not today|tonight, too good|kind,
why did you choose|pick|decide|prefer, you able, ^ check that, still running|working|open|going,
missed|forgot|broke|skipped nothing, why did you need, ^ not my|your|our, should be possible|fine|enough|ok,
^ never seen|heard|saw|knew|thought|been|tried|used, dont|not *? *? *? *? until|till|tomorrow|today,
^ stop everything, ^ not too|that bad|shabby|important, ^ no changes|questions|comments|notes|objections
"""

# With one of these, only plain blame counts.
SATISFIED = """
thats all|fine|ok|okay|good|great|perfect|enough, all good, looks good|great|fine, its fine|ok|okay,
^ thanks|perfect|great $, thank you, no thanks, never mind, ^ nvm,
anything|nothing else|more|further, fyi, well done, good job|work|catch|point, nice work|job|one,
^ im|were good|done|fine, thats it $, ^ leave|keep it as, ^ lgtm, as well $, youre right
"""

# The user takes the blame, or has changed their mind.
SELF_BLAMING = """
my bad|mistake|fault, i was wrong, i gave|sent|told you the wrong, i forgot to, changed my|our|their mind,
on second thought|thoughts, i should have, i misspoke, just curious|wondering, out of curiosity
"""

REQUESTING = """
^ ok|okay? now|next|also, ^ please? add|create|write|implement|build|generate|draft|translate|show|list,
^ can|could you, ^ lets, ^ for the|this next, ^ please? find|figure out, one more thing, another thing,
^ please? investigate|debug|look|check|explain|raise|lower|increase|review|update|run|open|refactor|fix
"""

# The whole of a turn that only tells the agent to go on.
PROCEEDING = """
^ yes|yeah|yep|y|ok|okay|sure|continue|proceed|approved please? $, ^ please? go|carry|keep ahead|on|going $,
^ please? do it $, ^ please continue|proceed $, ^ sounds good $, ^ next step $
"""

# A question that ends the work instead of belonging to it.
CLOSING = "anything|something else, what next, whats next, what *? *? *? *? *? next $, how can i help"

# What follows is a text to work on.
HANDING_OVER = "^ please? translate|proofread|paraphrase|summarise|summarize|classify"

# What follows one of these in a clause has not happened.
CONDITIONAL = ("if", "whether", "unless", "when", "whenever", "ensure", "verify", "confirm")
