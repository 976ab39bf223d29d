"""Config modules and their sections: installing them, and their methods."""
