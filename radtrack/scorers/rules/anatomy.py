"""Parts of the body, what can be said of them, and the observation that each pair amounts to."""

from radtrack.scorers.labels import Status
from radtrack.scorers.rules.terms import Meaning, Part, Quality, Role

_NOUNS = {
    Part.HEART: "heart, cardiothoracic|cardio_thoracic ratio, ctr",
    Part.MEDIASTINUM: "mediastinum|cardiomediastinum, vascular pedicle",
    Part.INTERSTITIUM: "interstitium, interstitial|reticular lung|pulmonary? marking, lung marking",
    Part.VESSELS: "vasculature|vascularity|vessel, pulmonary vein",
    Part.PLEURA: "pleura|fissure, pleural space|surface",
    Part.OTHER: """
        lung|lobe|base|apex|hilum|aorta|artery|trachea|airway|diaphragm|hemidiaphragm|chest|thorax|hemithorax,
        rib|clavicle|sternum|atrium|ventricle|angle|sulcus|volume|svc|carina, lung volume|base|field|zone,
        heart|cardiac border|margin|apex|valve, aortic knob|arch""",
    Part.OUTSIDE_LUNGS: """
        breast|thyroid|neck|axilla|axillary|skin|joint|knee|elbow|shoulder|glenohumeral|suprapatellar|abdomen,
        abdominal|liver|hepatic|renal|kidney|adrenal|bowel|gastric|stomach|bone|bony|osseous|skeletal|spine,
        vertebra|vertebral|humerus|pericardium|cerebral|laryngeal|extremity|urinary, soft tissue, chest wall""",
    Part.HARDWARE: "wire|screw|rod|suture|lead|hardware|sternotomy",
}
_ADJECTIVES = {
    Part.HEART: "cardiac|cardiopericardial",
    Part.MEDIASTINUM: "mediastinal|cardiomediastinal, cardio mediastinal",
    Part.INTERSTITIUM: "interstitial",
    Part.VESSELS: "vascular|venous",
    Part.PLEURA: "pleural",
    Part.OTHER: "hilar|aortic",
}
_ASPECTS = """
    size|silhouette|contour|shadow|outline|width|diameter|configuration|appearance|structure|shape|caliber,
    calibre|marking|border|margin"""

_CHANGE = "change|increase|decrease|improvement|progression|difference|reduction"
_QUALITIES = [
    (
        Role.MODIFIER,
        Quality.ENLARGED,
        """enlarged|enlarging|large|larger|big|widened|wide|prominent|dilated|globular,
        above|beyond|exceeds|greater_than|larger_than the? upper? limit_of? normal""",
    ),
    (Role.DETAIL, Quality.ENLARGED, "increased|increasing"),
    (Role.MODIFIER, Quality.CONGESTED, "congested|engorged|cephalized"),
    (Role.MODIFIER, Quality.THICKENED, "thickened|coarse|coarsened|accentuated|irregular|chronic"),
    (
        Role.ASSERTION,
        Quality.NORMAL,
        """normal|unremarkable|wnl|nonenlarged|unenlarged, non enlarged, within normal limit|range?,
        within the? limit|range of normal, within the normal, normal limit, age appropriate,
        at|in|on|within|near? the? upper|top|high|borderline limit|range|end? of? normal,
        at|in|on|within|near? the? upper limit""",
    ),
    (Role.ASSERTION, Quality.BORDERLINE, "borderline"),
    (
        Role.ASSERTION,
        Quality.STABLE,
        f"""stable|unchanged|similar|constant|unaltered, not changed|altered, as before,
        no|without evidence_of? interval? {_CHANGE} is_seen|is_noted? in|of|to?,
        no|without worsening|enlargement|growth in, no|without worsening|growth|resolution|clearing of""",
    ),
    (
        Role.MODIFIER,
        Quality.UNREMARKED,
        "clear|intact|midline|tortuous|calcified|ectatic|unfolded|sharp|obscured|shifted|elevated|low",
    ),
]
_QUALITY_NOUNS = {
    Quality.ENLARGED: "enlargement|widening|prominence|dilatation|dilation|increase, increase in",
    Quality.CONGESTED: "engorgement|redistribution",
    Quality.THICKENED: "thickening|coarsening",
}

ANATOMY_PHRASES = [
    *((Meaning(Role.PART, part=part), pattern) for part, pattern in _NOUNS.items()),
    *((Meaning(Role.PART_ADJECTIVE, part=part), pattern) for part, pattern in _ADJECTIVES.items()),
    (Meaning(Role.ASPECT), _ASPECTS),
    *((Meaning(role, quality=quality), pattern) for role, quality, pattern in _QUALITIES),
    *(
        (Meaning(Role.MODIFIER, quality=quality, is_noun=True), pattern)
        for quality, pattern in _QUALITY_NOUNS.items()
    ),
]

# By CheXpert's convention a size that is only "stable" is uncertain: it may have been enlarged before.
_SIZES = {
    Quality.ENLARGED: Status.POSITIVE,
    Quality.NORMAL: Status.NEGATIVE,
    Quality.BORDERLINE: Status.UNCERTAIN,
    Quality.STABLE: Status.UNCERTAIN,
}
OBSERVATIONS: dict[Part, tuple[str, dict[Quality, Status]]] = {
    Part.HEART: ("Cardiomegaly", _SIZES),
    Part.MEDIASTINUM: ("Enlarged Cardiomediastinum", _SIZES),
    Part.INTERSTITIUM: (
        "Lung Opacity",
        {Quality.ENLARGED: Status.POSITIVE, Quality.THICKENED: Status.POSITIVE},
    ),
    Part.VESSELS: ("Edema", {Quality.CONGESTED: Status.UNCERTAIN}),
    Part.PLEURA: ("Pleural Other", {Quality.THICKENED: Status.POSITIVE}),
}
