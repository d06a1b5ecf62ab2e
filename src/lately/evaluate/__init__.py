"""How well methods do on events that they have not seen."""
