"""Who made the data that the presets learned from. docs/model-card.md has the details."""

CREDITS = (
    "Trained on: ČÚZK (CC BY 4.0); Inria Aerial Image Labeling, Maggiori et al. 2017*; Mnih 2013 and MassGIS*; "
    "OpenAerialMap* and HOT (CC BY 4.0); Open Cities AI Challenge*; SpaceNet 1 and 2 (CC BY-SA 4.0*); "
    "IGN (Licence Ouverte*); Lantmäteriet*; Geobasis NRW*; USGS* and Yang and Newsam 2010; "
    "Estonian Land Board*; NEON*; MBRSC, Humans in the Loop and the Roia Foundation (CC0*); "
    "ACT Luxembourg (CC0); USDA NAIP and Ventura et al. 2024 (CC BY 4.0); labels by OpenStreetMap contributors (ODbL). "
    "* Licence not confirmed with the publisher."
)
