
Jäc