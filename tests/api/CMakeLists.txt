# Links the shared library alone, so that it sees only what a user does.
offramp_test(api FOLDERS . LINKS offramp offramp_protozero)
