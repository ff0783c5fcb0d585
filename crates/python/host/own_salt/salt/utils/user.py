"""Users and groups. Where a name is optional, the default is that of this process."""

import grp
import os
import pwd
from contextlib import suppress
from typing import List, Optional


def get_user() -> str:
    return pwd.getpwuid(os.geteuid()).pw_name


def get_uid(user: Optional[str] = None) -> Optional[int]:
    with suppress(KeyError):
        return os.geteuid() if user is None else pwd.getpwnam(user).pw_uid
    return None


def get_gid(group: Optional[str] = None) -> Optional[int]:
    with suppress(KeyError):
        return os.getegid() if group is None else grp.getgrnam(group).gr_gid
    return None


def get_group_list(user: str, include_default: bool = True) -> List[str]:
    names = set()
    # An unknown user has no groups, and a group that has only a number is left out.
    with suppress(KeyError):
        primary = pwd.getpwnam(user).pw_gid
        for gid in os.getgrouplist(user, primary):
            with suppress(KeyError):
                if include_default or gid != primary:
                    names.add(grp.getgrgid(gid).gr_name)
    return sorted(names)
