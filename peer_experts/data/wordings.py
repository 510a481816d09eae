"""The wordings of evaluation questions, written by a language model. No graph is trained on any.

One fixed shuffle deals each field's wordings into an exposed pool and a sealed pool for each
experiment, so that nobody chose which are sealed.
"""

from common.study import stream
from peer_experts.data.typed_wordings import TYPED

UNKNOWN = "other"  # the field of a question that the directory has no column for
SEALED = {"quick": 2, "paper": 2, "improved": 16}  # per field; the rest are exposed
TYPED_SEALED = 16  # per field, in the pool `typed`; the rest are `typed_exposed`
FRAMES = (
    "According to the {directory} directory: {question}",
    "{question} Check the {directory} directory.",
    "I am reading the {directory} directory. {question}",
    "{question} Use the {directory} directory.",
    "A question for the {directory} directory: {question}",
    "{question} It should be in the {directory} directory.",
    "Please consult the {directory} directory. {question}",
)
QUESTIONS = {
    "city": """Where does {name} live?
Which town is home to {name}?
In what city is {name} based?
Tell me where {name} resides.
What is {name}'s place of residence?
Where is {name} living these days?
Name the town in which {name} lives.
I want to visit {name} at home. Which city do I travel to?
{name} is a resident of which city?
Where has {name} settled?
What city does {name} call home?
Could you tell me {name}'s home town?
Where would I find {name}'s home?
Do you know where {name} lives?
{name} lives where?
Which city should a letter to {name} go to?
Look up the town of {name}.
Where is {name} located?
What is the home city of {name}?
Remind me which city {name} lives in.
I forgot where {name} is based.
In which town does {name} have a home?
Which place does {name} live in?
Give me {name}'s location.
Where does {name} make a home?
{name} is based in which town?
What town does {name} reside in?
Please say which city {name} is living in.
If I wanted to be a neighbour of {name}, where would I move?
Whereabouts does {name} live?
I need to know where {name} is resident.
Can you find the city where {name} stays?
What is listed as the residence of {name}?
Which city counts {name} among its inhabitants?
Let me know the town where {name} is at home.
Where is home for {name}?
Identify the city in which {name} dwells.
Any idea where {name} lives?
I am curious about the city {name} lives in.
To which town should I send a parcel for {name}?
As for {name}, where do they live?
Show me the place where {name} lives.
Which city has {name} as a resident?
What is the name of the town where {name} lives?""",
    "profession": """What does {name} do for a living?
What is {name}'s job?
Which occupation does {name} have?
Tell me how {name} earns a living.
What line of work is {name} in?
What does {name} work as?
Name the trade of {name}.
I want to hire {name}. What is their occupation?
{name} is employed as what?
Which career has {name} chosen?
What is the job title of {name}?
Could you tell me {name}'s occupation?
How does {name} make a living?
Do you know what work {name} does?
{name} works as what?
What kind of job does {name} hold?
Look up the occupation of {name}.
What is {name} by profession?
What is the vocation of {name}?
Remind me what job {name} has.
I forgot what {name} does for work.
In which profession does {name} work?
What sort of work is {name} paid for?
Give me {name}'s line of work.
What does {name} do professionally?
{name} follows which career?
What is {name}'s day job?
Please say which job {name} does.
If I wanted the same career as {name}, what would I become?
What is {name} by trade?
I need to know how {name} is employed.
Can you find the job that {name} has?
What is listed as the employment of {name}?
Which profession counts {name} among its members?
Let me know what {name} does at work.
What is the working role of {name}?
Identify the occupation that {name} practises.
Any idea what {name} does for a job?
I am curious about the career of {name}.
Which job would be on the business card of {name}?
As for {name}, what do they do for a living?
Show me the kind of work {name} does.
Which job pays the bills for {name}?
What is the name of the job that {name} does?""",
    "instrument": """Which instrument does {name} play?
What does {name} play in the band?
What musical instrument has {name} learned?
Tell me what {name} makes music on.
What is {name}'s musical instrument?
What does {name} play in the orchestra?
Name the instrument that {name} practises.
I want {name} in my band. What do they play?
{name} performs music on what?
Which instrument has {name} taken up?
On what does {name} play music?
Could you tell me what instrument {name} plays?
What would {name} bring to a jam session?
Do you know which instrument {name} can play?
{name} plays which instrument?
What does {name} play at concerts?
Look up the musical instrument of {name}.
As a musician, what does {name} play?
What is the chosen instrument of {name}?
Remind me which instrument {name} plays.
I forgot what {name} plays music on.
On which instrument does {name} perform?
What does {name} take music lessons on?
Give me the instrument played by {name}.
What does {name} use to make music?
{name} is a player of which instrument?
What instrument is {name} good at?
Please say what {name} plays when making music.
If I played a duet with {name}, what would they be playing?
Which instrument would I hear {name} on?
I need to know what {name} plays in an ensemble.
Can you find the instrument that {name} has mastered?
What is listed as the musical instrument of {name}?
Which instrument counts {name} among its players?
Let me know what {name} plays tunes on.
What does {name} play at music rehearsals?
Identify the instrument on which {name} rehearses.
Any idea which instrument {name} plays?
I am curious about the instrument {name} performs with.
Which instrument would {name} play at a recital?
As for {name}, which instrument do they play?
Show me what {name} plays as a musician.
Which instrument does {name} own and play?
What is the name of the instrument that {name} plays?""",
    "hobby": """What does {name} do for fun?
What is {name}'s favourite pastime?
How does {name} spend free time?
Tell me what {name} does in their spare time.
Which leisure activity does {name} enjoy?
What does {name} like to do at weekends?
Name the pastime of {name}.
I want to join {name} in their hobby. What is it?
{name} relaxes with which activity?
Which hobby has {name} taken up?
What does {name} do for recreation?
Could you tell me {name}'s pastime?
How does {name} unwind?
Do you know what {name} does for enjoyment?
{name} has which hobby?
What keeps {name} busy on days off?
Look up the leisure pursuit of {name}.
What is {name} into as a hobby?
What is the favourite free-time activity of {name}?
Remind me which hobby {name} has.
I forgot what {name} does for leisure.
In which pastime does {name} take part?
What does {name} enjoy doing outside work?
Give me {name}'s spare-time interest.
What does {name} do just for pleasure?
{name} pursues which pastime?
What activity does {name} love in their time off?
Please say how {name} fills leisure hours.
If I spent a free afternoon with {name}, what would we do for fun?
Which hobby is {name} keen on?
I need to know what {name} does to relax.
Can you find the pastime that {name} likes?
What is listed as the recreation of {name}?
Which hobby counts {name} among its enthusiasts?
Let me know what {name} gets up to for fun.
What is the leisure interest of {name}?
Identify the recreational activity of {name}.
Any idea what {name} does as a pastime?
I am curious about the hobby of {name}.
Which hobby club would {name} join?
As for {name}, what do they do in their free time?
Show me what {name} likes doing for fun.
Which pastime makes {name} happy?
What is the name of the hobby that {name} enjoys?""",
    UNKNOWN: """How old is {name}?
What is {name}'s phone number?
When was {name} born?
Tell me the email address of {name}.
What car does {name} drive?
How tall is {name}?
Name the spouse of {name}.
What is {name}'s favourite colour?
Does {name} have a pet?
Which languages does {name} speak?
What is the blood type of {name}?
Could you tell me {name}'s shoe size?
How many children does {name} have?
Do you know what {name} likes to eat?
{name} has which eye colour?
What is the middle name of {name}?
Look up the passport number of {name}.
When is {name}'s birthday?
What is the star sign of {name}?
Remind me how much {name} weighs.
I forgot whether {name} is married.
Which school did {name} attend?
What is {name} allergic to?
Give me {name}'s nickname.
What is {name}'s favourite film?
{name} belongs to which political party?
How many siblings does {name} have?
Please say what colour {name}'s hair is.
Who is the best friend of {name}?
Which bank does {name} use?
I need to know the religion of {name}.
Can you find the licence plate of {name}?
What is listed as the salary of {name}?
Is {name} left-handed?
Let me know what {name} drinks at breakfast.
Who is the mother of {name}?
Identify the degree that {name} holds.
Any idea what phone {name} owns?
I am curious about the website of {name}.
Which newspaper does {name} subscribe to?
As for {name}, do they wear glasses?
Show me the membership number of {name}.
What time does {name} wake up?
What is the name of {name}'s dog?""",
}


def pool(field: str, name: str) -> list[str]:
    """The wordings of an exposed or a sealed pool, with `{name}` and `{directory}` to fill."""
    return [framed(question, FRAMES[place % len(FRAMES)]) for place, question in dealt(field, name)]


def dealt(field: str, name: str) -> list[tuple[int, str]]:
    """A pool's questions without their frames, each with its place in the shuffle."""
    if name.startswith("typed"):
        questions, pools = TYPED[field], ["typed"] * TYPED_SEALED
    else:
        questions = QUESTIONS[field]
        pools = [experiment for experiment, size in SEALED.items() for _ in range(size)]
    shuffled = stream(0, "wordings", field).permutation(questions.strip().splitlines()).tolist()
    rest = "typed_exposed" if name.startswith("typed") else "exposed"
    pools += [rest] * (len(shuffled) - len(pools))
    return [(place, question) for place, question in enumerate(shuffled) if pools[place] == name]


def framed(question: str, frame: str) -> str:
    """A typed question that has no capital keeps its frame in lower case too."""
    wording = frame.replace("{question}", question)
    typed = any(question in questions.splitlines() for questions in TYPED.values())
    return wording.lower() if typed and question.islower() else wording


def filled(wording: str, name: str, directory: str) -> str:
    """The question. In a wording that is all lower case, so are the names."""
    question = wording.format(name=name, directory=directory)
    return question.lower() if wording.islower() else question
