"""Model-written parallel sentences in English, French and Spanish, long enough to identify."""

from itertools import product

_SUBJECTS = [
    ("My brother", "Mon frère", "Mi hermano"),
    ("The neighbour", "Le voisin", "El vecino"),
    ("Our teacher", "Notre professeur", "Nuestro maestro"),
    ("This child", "Cet enfant", "Este niño"),
    ("The old doctor", "Le vieux médecin", "El viejo médico"),
    ("Your daughter", "Votre fille", "Tu hija"),
]
_PREDICATES = [
    ("works in the garden", "travaille dans le jardin", "trabaja en el jardín"),
    ("reads the newspaper every day", "lit le journal tous les jours", "lee el periódico todos los días"),
    ("would like something to drink", "voudrait quelque chose à boire", "quisiera algo de beber"),
    ("knows where the station is", "sait où se trouve la gare", "sabe dónde está la estación"),
    ("is waiting for the bus", "attend l'autobus", "espera el autobús"),
]
ENGLISH, FRENCH, SPANISH = (
    [f"{subject[index]} {predicate[index]}." for subject, predicate in product(_SUBJECTS, _PREDICATES)]
    for index in range(3)
)


def number_sentences(sentences, count):
    """Return `count` distinct sentences, by cycling through `sentences` with a number before each."""
    return [f"{index}: {sentences[index % len(sentences)]}" for index in range(count)]
