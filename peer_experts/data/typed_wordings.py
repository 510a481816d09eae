"""Wordings of questions as people type them, written by a language model."""

TYPED = {
    "city": """Which city is {name} living in at the moment?
I'm mailing {name} a card, so what town goes on the envelope?
Where does {name} currently reside?
Quick question: what city is {name}'s house in?
{name} moved recently, right? Where to?
What part of the world does {name} live in?
Can you check which town {name}'s apartment is in?
Where is {name} a local?
wheres {name} living now
what city is {name} in
hey do u know what town {name} lives in
so where is {name} based again
need the city for {name} pls
where do i go if im visiting {name} at their place
anyone know where {name}s house is
{name} lives in what town these days
Were does {name} live?
In which city is living {name}?
wich town does {name} live in
Where does does {name} reside
What ctiy is {name} based in?
please tell me where {name} is stay now
whats {name} place of residance
Where {name} lives, in what city he is?
{name} city
current residence {name}
{name} lives in?
town for {name}
{name} - home location
{name} based where
city of residence, {name}
{name} current town??""",
    "profession": """What does {name} do for work these days?
Can you check what {name}'s occupation is?
What field does {name} work in?
I'm introducing {name} tomorrow, so what should I say their job is?
How does {name} earn money?
What position is {name} employed in?
Sorry, what was {name}'s profession again?
What did {name} end up doing as a career?
whats {name} do for a living
what job has {name} got
hey what is {name} working as now
do u know {name}s profession
so what does {name} get paid to do
need {name}s job title asap
what does {name} do workwise
{name} is in what line of business again
What is {name}'s proffesion?
What is the work of {name}, which job he does?
waht does {name} do for work
What does {name} for a living?
whats the the occupation of {name}
As what is working {name}?
tell me {name} ocupation please
What carreer is {name} in
{name} job
occupation {name}
{name} works as?
{name} - career
job title for {name}
{name} line of work
{name} employed as
profession of {name}??""",
    "instrument": """What instrument is it that {name} plays?
Can you check what {name} plays in the school band?
We need musicians for Friday. What can {name} play?
Which instrument did {name} learn?
What is {name}'s main instrument?
If {name} joined our orchestra, what would they be playing?
Sorry, what does {name} play again, musically?
Which musical instrument does {name} know how to play?
whats {name}s instrument
what does {name} play music wise
hey which instrument is {name} on
do u know what {name} plays at gigs
so what does {name} jam on
{name} is in a band right what do they play
need to know the instrument {name} practices
what kinda instrument can {name} play
What instrment does {name} play?
On which instrument is playing {name}?
wich musical insturment does {name} play
What does {name} play in in the band
Which instrument {name} play?
what {name} plays in the orchesta
Please, what music tool can {name} to play?
whats the intrument {name} is lerning
{name} instrument
musical instrument {name}
{name} plays what in band
instrument played, {name}
{name} - orchestra instrument?
{name} musician plays which
instrument for {name}
{name} makes music on??""",
    "hobby": """What does {name} like doing after work?
Can you check what {name}'s hobby is?
I'm buying {name} a present. What are they into in their spare time?
How does {name} like to spend a day off?
What is {name}'s go-to leisure activity?
What does {name} do to pass the time?
Sorry, what was {name}'s pastime again?
Which activity does {name} do purely for the fun of it?
whats {name}s hobby
what does {name} get up to on weekends
hey what is {name} into outside of work
do u know what {name} does in their downtime
so what does {name} do to chill
what hobbies has {name} got
need to know what {name} enjoys off the clock
{name} does what for fun again
What is {name}'s hobbie?
What likes {name} to do in the free time?
waht does {name} do for fun
What does {name} do in in their spare time
whats {name} favorite passtime
Which hobby {name} is having?
what {name} do for liesure
How does {name} spend there free time?
{name} hobby
pastime {name}
{name} free time activity
{name} - hobbies and interests
{name} for fun?
leisure interest, {name}
{name} spare time
weekend hobby of {name}??""",
    "other": """What year did {name} graduate?
Can you check what {name}'s mobile number is?
Who is {name} married to?
I'm ordering shirts. What size does {name} wear?
Is {name} a vegetarian?
What is {name}'s date of birth?
Does {name} have a driving licence?
Who should we call if {name} has an emergency?
whats {name}s email
how old is {name} now
does {name} have any kids
hey do u know {name}s instagram handle
is {name} single
what pronouns does {name} use
how much does {name} have in savings
does {name} smoke
What is {name}'s birhtday?
How many years has {name}?
wich university did {name} go to
What is the the maiden name of {name}
Does {name} has brothers or sisters?
whats {name} favorite resturant
What langauges can {name} speak
How much tall is {name}?
{name} age
phone no {name}
{name} blood group
{name} - allergies?
father's name, {name}
{name} height and weight
{name} car make model
wedding anniversary {name}??""",
}
