"""The tags of the simulated water-treatment plant and how they are wired.

A line of the table gives a tag's name, its unit and the ends of its usual range. Then comes
either the kind of signal that a source follows, or a target's causes: ``+`` raises it, ``-`` lowers
it, and ``~`` raises it to either side of a best setting. A line with braces stands for several.
"""

from dataclasses import dataclass

_COPIES = {"{train}": "ab", "{zone}": ("north", "south"), "{n}": "12", "{m}": "34"}

_FILTER = """
filter_#_valve          %     40   90    setpoint
filter_#_aid_dose       mg/L  0.02 0.2   control
filter_#_backwash_rate  m/h   20   44    setpoint
filter_#_air_scour      m/h   35   65    setpoint
filter_#_surface_wash   m/h   2    8     control
filter_#_flow           m3/h  350  650   +train_@_flow +filter_#_valve -filter_#_headloss
filter_#_headloss       m     0.6  2.4   +filter_#_flow +train_@_turbidity
    -filter_#_backwash_rate -filter_#_air_scour
filter_#_turbidity      NTU   0.04 0.28  +train_@_turbidity +filter_#_flow -filter_#_aid_dose
    -filter_#_surface_wash
"""

_TABLE = (
    """
rainfall                mm/h  0    6     burst
air_temperature         degC  4    22    daily
air_humidity            %     45   90    drift
air_pressure            hPa   995  1030  drift
cloud_cover             %     20   80    drift
wind_speed              m/s   1    11    drift
river_level             m     1.8  3.6   drift
river_debris            kg/h  5    65    burst
raw_temperature         degC  9    15    daily
raw_turbidity           NTU   6    42    burst
raw_ph                  pH    7.1  8.1   drift
raw_alkalinity          mg/L  60   120   drift
raw_toc                 mg/L  3    9     drift
raw_colour              PtCo  15   63    drift
raw_algae               ug/L  3    27    daily
raw_ammonia             mg/L  0.03 0.27  burst
raw_manganese           ug/L  20   110   drift
raw_iron                mg/L  0.1  0.7   drift
raw_bromide             ug/L  30   120   drift
raw_fluoride            mg/L  0.08 0.26  drift
raw_conductivity        uS/cm 320  620   drift
grid_voltage            V     391  409   drift
control_room_temperature degC 19   23    drift
intake_pump_{n}_speed   %     58   92    control
intake_valve            %     55   91    setpoint
screen_rake_speed       m/min 2    8     setpoint
screen_spray_pressure   bar   3    6     control
recycle_pump_speed      %     35   80    control
permanganate_dose       mg/L  0.3  1.5   control
carbon_dose             mg/L  3    15    control
screen_headloss         cm    5    29    +river_debris -screen_rake_speed +raw_algae +intake_flow
    -screen_spray_pressure
intake_flow             m3/h  1500 2700  +intake_pump_1_speed +intake_pump_2_speed +intake_valve
    +river_level -screen_headloss
inlet_turbidity         NTU   7    43    +raw_turbidity +rainfall +wind_speed +recycle_turbidity
    +recycle_pump_speed
inlet_temperature       degC  9    16    +raw_temperature +air_temperature -wind_speed -cloud_cover
inlet_toc               mg/L  2.5  7.5   +raw_toc +raw_algae -carbon_dose -permanganate_dose
alum_strength           %     46   50    drift
polymer_strength        %     0.2  0.4   drift
train_{train}_valve     %     40   76    setpoint
train_{train}_alum_dose mg/L  22   58    control
train_{train}_acid_dose mg/L  4    16    control
train_{train}_polymer_dose mg/L 0.1 0.4  control
train_{train}_mixer_speed rpm 80   140   setpoint
train_{train}_paddle_speed rpm 2   6     control
train_{train}_desludge_rate m3/h 8 26    control
train_{train}_scraper_speed m/min 0.3 0.9 setpoint
train_{train}_flow      m3/h  720  1350  +intake_flow +train_{train}_valve
    -train_{train}_desludge_rate
train_{train}_ph        pH    6    7     +raw_ph +raw_alkalinity -train_{train}_acid_dose
    -train_{train}_alum_dose
train_{train}_charge    mV    -14  4     +train_{train}_alum_dose +alum_strength -inlet_toc
    -train_{train}_ph +train_{train}_mixer_speed
train_{train}_floc_size um    250  850   +train_{train}_charge +train_{train}_polymer_dose
    +polymer_strength -train_{train}_paddle_speed +inlet_temperature
train_{train}_blanket   m     0.8  2.3   +inlet_turbidity +train_{train}_flow
    -train_{train}_desludge_rate -train_{train}_scraper_speed
train_{train}_turbidity NTU   0.5  2.9   +inlet_turbidity -train_{train}_floc_size
    +train_{train}_blanket ~train_{train}_ph
"""
    + _FILTER.replace("#", "{n}").replace("@", "a")
    + _FILTER.replace("#", "{m}").replace("@", "b")
    + """
filtered_flow           m3/h  1450 2550  +filter_1_flow +filter_2_flow +filter_3_flow +filter_4_flow
filtered_turbidity      NTU   0.05 0.26  +filter_1_turbidity +filter_2_turbidity +filter_3_turbidity
    +filter_4_turbidity
uv_lamp_power           %     60   92    setpoint
uv_wiper_rate           1/h   1    5     setpoint
hypochlorite_dose       mg/L  1.6  3.4   control
hypochlorite_strength   %     11   14    drift
lime_dose               mg/L  8    26    control
lime_strength           %     4    6     drift
co2_dose                mg/L  2    11    control
fluoride_dose           mg/L  0.4  0.7   control
fluoride_strength       %     22   25    drift
aerator_speed           %     35   85    setpoint
uv_transmittance        %     85   95    -filtered_turbidity -inlet_toc -raw_colour -raw_iron
uv_dose                 mJ/cm2 36  66    +uv_lamp_power +uv_transmittance -filtered_flow
    +uv_wiper_rate
treated_chlorine        mg/L  0.7  1.9   +hypochlorite_dose +hypochlorite_strength -inlet_toc
    -raw_ammonia -raw_manganese
treated_ph              pH    7.3  8.3   +lime_dose +lime_strength -co2_dose +train_a_ph +train_b_ph
treated_fluoride        mg/L  0.55 0.9   +fluoride_dose +fluoride_strength +raw_fluoride
    -filtered_flow
treated_thm             ug/L  16   58    +treated_chlorine +inlet_toc +raw_bromide +treated_ph
    -aerator_speed
delivery_pump_{n}_speed %     58   92    control
clearwell_level         m     2.6  5     +filtered_flow -delivery_flow -filter_1_backwash_rate
    -filter_3_backwash_rate
delivery_flow           m3/h  1400 2500  +delivery_pump_1_speed +delivery_pump_2_speed
    +clearwell_level +grid_voltage
{zone}_demand           m3/h  450  1450  daily
{zone}_booster_speed    %     50   90    control
{zone}_pressure_setpoint bar  3.4  4.6   setpoint
{zone}_chlorine_dose    mg/L  0.1  0.5   control
{zone}_ground_temperature degC 9   13    drift
{zone}_pressure         bar   3    5     +delivery_flow -{zone}_demand +{zone}_booster_speed
    +{zone}_pressure_setpoint
{zone}_chlorine         mg/L  0.3  1.2   +treated_chlorine +{zone}_chlorine_dose +{zone}_demand
    -{zone}_ground_temperature
washwater_pump_speed    %     40   88    control
thickener_polymer_dose  mg/L  1    5     control
thickener_rake_speed    m/min 2    5     setpoint
decant_valve            %     20   68    setpoint
centrifuge_speed        rpm   2400 3300  setpoint
centrifuge_feed_rate    m3/h  6    18    control
centrifuge_polymer_dose kg/t  3    9     control
washwater_level         m     1    3.4   +filter_2_backwash_rate +filter_4_backwash_rate
    -washwater_pump_speed +rainfall
thickener_level         m     1    3.1   +train_a_blanket +train_b_blanket +washwater_level
    -centrifuge_feed_rate
recycle_turbidity       NTU   3    21    +thickener_level -thickener_polymer_dose +decant_valve
    ~thickener_rake_speed
cake_solids             %     17   27    +thickener_level +centrifuge_speed +centrifuge_polymer_dose
    -centrifuge_feed_rate -air_humidity
"""
)


@dataclass(frozen=True)
class Tag:
    """One column of the plant. A source has a ``signal``; a target has signed ``causes``."""

    name: str
    unit: str
    low: float
    high: float
    signal: str | None
    causes: dict[str, str]


def _tags() -> list[Tag]:
    tags = []
    for line in filter(None, _TABLE.replace("\n    ", " ").splitlines()):
        copies = [line.replace(k, v) for k, values in _COPIES.items() if k in line for v in values]
        for copy in copies or [line]:
            name, unit, low, high, *rest = copy.split()
            causes = {word[1:]: word[0] for word in rest if word[0] in "+-~"}
            signal = None if causes else rest[0]
            tags.append(Tag(name, unit, float(low), float(high), signal, causes))
    return tags


TAGS = _tags()
